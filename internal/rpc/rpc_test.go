package rpc

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/kv"
)

func framed(frames ...codec.Coder) []byte {
	var out bytes.Buffer
	o := NewOutbox()
	for _, f := range frames {
		o.Add(f)
	}
	o.Close()
	_ = o.Run(&out, nil)
	return out.Bytes()
}

func FuzzFrames(f *testing.F) {
	f.Add(framed(&Request{1, kv.Op{Kind: kv.Put, Key: "k", Value: []byte("v"), TTL: time.Second}}, &Request{ID: 2}))
	f.Add(framed(&Reply{ID: 1, Result: kv.Result{Version: 7}, Failure: Error{"m", "condition"}}))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, pair := range [][2]codec.Coder{{new(Request), new(Request)}, {new(Reply), new(Reply)}} {
			for in := bufio.NewReader(bytes.NewReader(data)); ReadFrame(in, pair[0]) == nil; {
				err := ReadFrame(bufio.NewReader(bytes.NewReader(framed(pair[0]))), pair[1])
				if err != nil || !reflect.DeepEqual(pair[0], pair[1]) {
					t.Fatalf("%+v came back as %+v, %v", pair[0], pair[1], err)
				}
			}
		}
	})
}

func TestTheLargestCallFitsAFrameAndNoLargerOneIsRead(t *testing.T) {
	op := kv.Op{Key: string(make([]byte, kv.MaxKey)), Value: make([]byte, MaxFramed), Version: 1<<64 - 1, TTL: -1 << 63, Delta: -1 << 63}
	if err := ReadFrame(bufio.NewReader(bytes.NewReader(framed(&Request{1<<64 - 1, op}))), new(Request)); err != nil {
		t.Error(err)
	}
	if err := ReadFrame(bufio.NewReader(bytes.NewReader([]byte{0x7f, 0, 0, 0})), new(Request)); !errors.Is(err, codec.ErrMalformed) {
		t.Errorf("a frame of 2 GiB: %v", err)
	}
}

func TestOutboxKeepsEachSendersOrderAndLosesNothing(t *testing.T) {
	const senders, each = 8, 500
	var out bytes.Buffer
	var writer, all sync.WaitGroup
	o := NewOutbox()
	writer.Go(func() { _ = o.Run(&out, nil) })
	for s := range uint64(senders) {
		all.Go(func() {
			for i := range int64(each) {
				if o.Add(&Reply{ID: s, Result: kv.Result{Number: i}}); s%2 == 0 {
					o.Kick()
				} else {
					o.Flush(100)
				}
			}
		})
	}
	all.Wait()
	o.Close()
	writer.Wait()
	var next [senders]int64
	var r Reply
	for in := bufio.NewReader(&out); ReadFrame(in, &r) == nil; next[r.ID]++ {
		if r.Result.Number != next[r.ID] {
			t.Fatalf("sender %d: frame %d came in place of %d", r.ID, r.Result.Number, next[r.ID])
		}
	}
	if next != [senders]int64{each, each, each, each, each, each, each, each} {
		t.Errorf("frames per sender: %v", next)
	}
}

func TestErrorsSurviveTheTrip(t *testing.T) {
	for _, k := range kinds[:10] {
		if got := ErrorOf(fmt.Errorf("because: %w", k.err)); !errors.Is(got, k.err) || got.Status() != k.status {
			t.Errorf("%v became %+v", k.err, got)
		}
	}
	if got := ErrorOf(errors.Join(kv.ErrUnavailable, kv.ErrUnknown)); errors.Is(got, kv.ErrUnavailable) {
		t.Error("an unknown outcome passed for not done")
	}
}

func TestChangesOfAnyBytesSurviveJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		some := rapid.OneOf(rapid.StringN(1, 9, -1), rapid.Map(rapid.SliceOfN(rapid.Byte(), 1, 9), func(b []byte) string { return string(b) }))
		e := kv.Event{Kind: kv.Written, Key: some.Draw(t, "key"), Value: []byte(some.Draw(t, "value")), Version: kv.Version(rapid.Uint64().Draw(t, "v"))}
		e.Size = int64(len(e.Value))
		text, _ := json.Marshal(ChangeOf(e))
		var c Change
		if err := json.Unmarshal(text, &c); err != nil || !reflect.DeepEqual(c.Event(), e) {
			t.Fatalf("%+v came back as %+v, %v", e, c.Event(), err)
		}
	})
}

func TestParseDuration(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"30s": 30 * time.Second, " 1H30M\r\n": 90 * time.Minute, "7d": 7 * day, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour, ".5s": time.Second / 2,
		"": 0, "30": 0, "0": 0, "0s": 0, "-1s": 0, "-1d48h": 0, "1d-1h": 0, "d": 0, "1h2d": 0, "1w": 0, "1,5s": 0, "200000d": 0,
	} {
		if got, err := ParseDuration(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("%q gave %v, %v; want %v", text, got, err, want)
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	f.Add("1d12h")
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := ParseDuration(text); err == nil && d <= 0 {
			t.Fatalf("%q gave %v", text, d)
		}
	})
}
