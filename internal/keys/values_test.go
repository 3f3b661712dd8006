package keys

import (
	"bytes"
	"errors"
	"io"
	"math"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

func wantError(t *testing.T, err, kind error, words string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got error %v, want %v with %q", err, kind, words)
	}
	if kind != kv.ErrUnknown && errors.Is(err, kv.ErrUnknown) { //nolint:errorlint // kind is a sentinel.
		t.Fatalf("%v leaves the outcome open", err)
	}
}

func TestValuesOfEverySizeComeBack(t *testing.T) {
	m := newModel(t)
	m.run(func(task Task) {
		for size := range 4*testInline + 2 {
			for _, stated := range []int64{int64(size), kv.UnknownSize} {
				value := noise(size)
				if _, err := task.Write(kv.Op{Key: "k"}, iotest.DataErrReader(bytes.NewReader(value)), stated); err != nil {
					t.Fatal(err)
				}
				if r, err := task.Do(kv.Op{Kind: kv.Stat, Key: "k"}); err != nil || r.Size != int64(size) || r.Value != nil {
					t.Fatalf("stat of %d bytes: %+v, %v", size, r, err)
				}
				m.expect(task, "k", value)
			}
		}
	})
	m.expectChunks(chunksOf(4*testInline + 1))
}

func TestOpenedValueIsAReadSeeker(t *testing.T) {
	m := newModel(t)
	m.run(func(task Task) {
		value := noise(1500)
		m.put(task, "k", value)
		v, err := task.Open(kv.Op{Key: "k"})
		if err != nil {
			t.Fatal(err)
		}
		defer v.Close()
		if err := iotest.TestReader(v.ReadSeekCloser, value); err != nil {
			t.Fatal(err)
		}
		reads := 0
		m.meddle = func(op wire.Op) (wire.Result, bool) { reads++; return wire.Result{}, false }
		part := make([]byte, 5)
		if _, err := v.Seek(610, io.SeekStart); err != nil {
			t.Fatal(err)
		}
		if _, err := io.ReadFull(v, part); err != nil || !bytes.Equal(part, value[610:615]) || reads != 1 {
			t.Fatalf("a short range took %d reads: %x, %v", reads, part, err)
		}
	})
}

func TestBrokenUploadLeavesTheOldValue(t *testing.T) {
	big := noise(2000)
	isChunk := func(op wire.Op) bool {
		return op.Table == wire.Chunks && op.Kind == kv.Put && op.Key[len(op.Key)-1] == 11
	}
	for name, c := range map[string]struct {
		input  io.Reader
		size   int64
		status wire.Status
		want   error
	}{
		"short input":          {bytes.NewReader(big), 2001, wire.OK, io.ErrUnexpectedEOF},
		"short small input":    {strings.NewReader("abc"), 4, wire.OK, io.ErrUnexpectedEOF},
		"cut input":            {io.MultiReader(bytes.NewReader(big), iotest.ErrReader(io.ErrUnexpectedEOF)), kv.UnknownSize, wire.OK, io.ErrUnexpectedEOF},
		"too large":            {bytes.NewReader(big), kv.MaxValue + 1, wire.OK, kv.ErrTooLarge},
		"full disk":            {bytes.NewReader(big), 2000, wire.DiskFull, kv.ErrDiskFull},
		"chunk's fate unknown": {bytes.NewReader(big), 2000, wire.Unknown, kv.ErrUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel(t)
			m.run(func(task Task) {
				m.put(task, "k", noise(100))
				m.fail(c.status, func(op wire.Op) bool { return c.status != wire.OK && isChunk(op) })
				_, err := task.Write(kv.Op{Key: "k"}, c.input, c.size)
				wantError(t, err, c.want, "")
				m.expect(task, "k", noise(100))
			})
			m.expectChunks(chunksOf(100))
		})
	}
}

func TestCommitOfUnknownOutcomeKeepsItsChunks(t *testing.T) {
	m := newModel(t)
	m.meddle = func(op wire.Op) (wire.Result, bool) {
		if op.Manifest {
			m.apply(op)
		}
		return wire.Result{Status: wire.Unknown}, op.Manifest
	}
	m.run(func(task Task) {
		_, err := task.Do(kv.Op{Kind: kv.Put, Key: "k", Value: noise(500)})
		wantError(t, err, kv.ErrUnknown, "read the key")
	})
	m.expectChunks(chunksOf(500))
}

func TestFailedConditionSendsNoChunks(t *testing.T) {
	m := newModel(t)
	m.run(func(task Task) {
		version := m.put(task, "k", nil)
		m.fail(wire.Invalid, func(op wire.Op) bool { return op.Writes() })
		for _, op := range []kv.Op{
			{Key: "k", If: kv.IfAbsent},
			{Key: "k", If: kv.IfVersion, Version: version + 1},
			{Key: "absent", If: kv.IfVersion, Version: version},
			{Key: "absent", If: kv.IfPresent},
		} {
			_, err := task.Write(op, bytes.NewReader(noise(500)), 500)
			wantError(t, err, kv.ErrCondition, op.Key)
		}
		m.meddle = nil
		if _, err := task.Write(kv.Op{Key: "k", If: kv.IfVersion, Version: version}, bytes.NewReader(noise(500)), 500); err != nil {
			t.Fatal(err)
		}
	})
}

func TestSlowWriterAndReaderKeepTheirChunks(t *testing.T) {
	m := newModel(t)
	m.run(func(task Task) {
		value := noise(900)
		if _, err := task.Write(kv.Op{Key: "k"}, io.MultiReader(bytes.NewReader(value[:700]), pausing{task, time.Minute}, bytes.NewReader(value[700:])), 900); err != nil {
			t.Fatal(err)
		}
		v, err := task.Open(kv.Op{Key: "k"})
		if err != nil {
			t.Fatal(err)
		}
		defer v.Close()
		m.put(task, "k", []byte("replaced"))
		if got, err := io.ReadAll(io.MultiReader(pausing{task, time.Minute}, v)); err != nil || !bytes.Equal(got, value) {
			t.Fatalf("read %d bytes of the replaced value: %v", len(got), err)
		}
	})
	m.expectChunks(0)
}

func TestLateRenewalCannotExpireACommittedValue(t *testing.T) {
	m := newModel(t)
	var late []wire.Op
	m.meddle = func(op wire.Op) (wire.Result, bool) {
		if op.Kind == kv.Touch {
			late = append(late, op)
		}
		return wire.Result{Status: wire.Unknown}, op.Kind == kv.Touch
	}
	m.run(func(task Task) {
		slow := io.MultiReader(pausing{task, uploadLease / 2}, bytes.NewReader(noise(500)))
		if _, err := task.Write(kv.Op{Key: "k"}, slow, 500); err != nil || len(late) == 0 {
			t.Fatalf("%d renewals, %v", len(late), err)
		}
	})
	for _, op := range late {
		m.apply(op)
	}
	m.expectChunks(chunksOf(500))
}

// pausing is an empty reader that takes its time.
type pausing struct {
	task Task
	d    time.Duration
}

func (p pausing) Read([]byte) (int, error) {
	_ = p.task.Sleep(p.d)
	return 0, io.EOF
}

func TestBadChunkIsNeverServed(t *testing.T) {
	m := newModel(t)
	m.run(func(task Task) {
		value := noise(300)
		m.put(task, "k", value)
		// Each read gets the bytes of the first chunk, with their good checksum.
		misplaced := func(op wire.Op) wire.Result { return m.apply(chunkOp(kv.Get, op.Key[:wire.UploadIDSize], 0)) }
		for _, everyCopy := range []bool{false, true} {
			m.meddle = func(op wire.Op) (wire.Result, bool) {
				if op.Table != wire.Chunks || !op.Stale && !everyCopy {
					return wire.Result{}, false
				}
				return misplaced(op), true
			}
			if !everyCopy {
				m.expect(task, "k", value)
			}
		}
		_, err := task.Do(kv.Op{Key: "k"})
		wantError(t, err, kv.ErrUnavailable, "damaged")

		m.fail(wire.NotFound, func(op wire.Op) bool { return op.Table == wire.Chunks })
		if _, err = task.Do(kv.Op{Key: "k"}); err == nil || errors.Is(err, kv.ErrNotFound) {
			t.Fatalf("a key without its chunks reads as %v", err)
		}
	})
}

func TestSweepTakesOnlyOrphans(t *testing.T) {
	m := newModel(t)
	orphan := chunkOp(kv.Put, strings.Repeat("x", wire.UploadIDSize), 99)
	m.apply(orphan)
	m.run(func(task Task) {
		m.put(task, "k", noise(500))
		m.fail(wire.Unavailable, func(op wire.Op) bool { return op.Table == wire.Uploads })
		wantError(t, task.Sweep(0, math.MaxUint64), kv.ErrUnavailable, "")
	})
	m.expectChunks(chunksOf(500) + 1)
	m.meddle = nil
	m.run(func(task Task) {
		for id := range m.tables[wire.Uploads] {
			if err := task.Collect(id); err != nil {
				t.Fatal(err)
			}
		}
		if err := task.Sweep(0, math.MaxUint64); err != nil {
			t.Fatal(err)
		}
	})
	m.expectChunks(chunksOf(500))
}

func TestTransfersAreBounded(t *testing.T) {
	m := newModel(t)
	m.run(func(task Task) {
		m.put(task, "k", noise(100))
		var last *kv.Value
		for range maxTransfers {
			last, _ = task.Open(kv.Op{Key: "k"})
		}
		_, err := task.Open(kv.Op{Key: "k"})
		wantError(t, err, kv.ErrUnavailable, "too many transfers")
		last.Close()
		m.expect(task, "k", noise(100))
	})
}

func TestErrorsNameCauseAndCure(t *testing.T) {
	for op, words := range map[*kv.Op]string{
		{}:                                   "empty",
		{Key: "k", Kind: wire.Expire}:        "no operation",
		{Key: "k", Kind: kv.Put, Version: 7}: "IfVersion",
		{Key: "k", Kind: kv.Put, If: kv.IfVersion}: "version 0",
		{Key: "k", Kind: kv.Put, TTL: -1}:          "out of range",
		{Key: "k", Kind: kv.Put, Stale: true}:      "only reads",
		{Key: "k", If: kv.IfAbsent}:                "only writes",
	} {
		wantError(t, Check(*op), kv.ErrInvalid, words)
	}
	wantError(t, Check(kv.Op{Key: strings.Repeat("k", kv.MaxKey+1)}), kv.ErrTooLarge, "4097 bytes")

	down := guid.ID{Hi: 0xabcdef12 << 32}
	wantError(t, failureOf("k", &wire.Result{Status: wire.Unavailable, Missing: []guid.ID{down}}), kv.ErrUnavailable, "start the missing peers (abcdef12)")
	wantError(t, failureOf("\x1b[2J", &wire.Result{Status: wire.NotFound}), kv.ErrNotFound, `"\x1b[2J"`)
	wantError(t, failureOf("k", &wire.Result{Status: 200}), kv.ErrUnknown, "")
}
