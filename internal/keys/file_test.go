package keys

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

func fixture(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/format1.kringle")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Every later version must import this file. Never make it again.
// oldRing takes no transactions, and no exact times of expiry. Package simring has those that do.
func oldRing(t *testing.T) *model {
	m := newModel(t)
	m.fail(wire.TooNew, func(op wire.Op) bool { return op.Txn != nil || op.ExpireAt != 0 })
	return m
}

func TestFormat1Imports(t *testing.T) {
	m := oldRing(t)
	m.run(func(task Task) {
		totals, err := task.Load(bytes.NewReader(fixture(t)), kv.ImportOptions{})
		if err != nil || totals != (kv.Totals{Keys: 5, Bytes: 313, Skipped: 1}) {
			t.Fatalf("%+v, %v", totals, err)
		}
		m.expect(task, "greeting", []byte("hello"))
		m.expect(task, "empty", nil)
		m.expect(task, "\x00\xff\r\n", []byte("\r\n\x00"))
		m.expect(task, "long", bytes.Repeat([]byte("0123456789"), 30))
		r, err := task.Do(kv.Op{Key: "until 2100"})
		if ends := task.rt.Clock().Add(r.TTL).Round(time.Second); err != nil || !ends.Equal(time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)) {
			t.Fatalf("the key ends at %v: %v", ends, err)
		}
	})
}

func TestEveryCutAndFlipIsRefused(t *testing.T) {
	file := fixture(t)
	for i := range file {
		_, err := Verify(bytes.NewReader(file[:i]))
		wantError(t, err, kv.ErrInvalid, "export")
		flipped := slices.Clone(file)
		flipped[i] ^= 1 << (i % 8)
		_, err = Verify(bytes.NewReader(flipped))
		wantError(t, err, kv.ErrInvalid, "export")
	}
	for words, bad := range map[string][]byte{
		"cut short":     file[:len(file)/2],
		"after its end": slices.Concat(file, file),
		"text mode":     bytes.ReplaceAll(file, []byte("\n"), []byte("\r\n")),
		"newer peer":    []byte(fileMagic + "\x02"),
		"not an export": []byte("\x1f\x8b"),
	} {
		_, err := Verify(bytes.NewReader(bad))
		wantError(t, err, kv.ErrInvalid, words)
	}
}

// A file that is accepted is the very one that its records would make.
func FuzzExportFile(f *testing.F) {
	f.Add(fixture(f))
	f.Fuzz(func(t *testing.T, file []byte) {
		var again bytes.Buffer
		w := newFileWriter(&again)
		if readFile(bytes.NewReader(file), w.add) == nil && (w.finish() != nil || !bytes.Equal(again.Bytes(), file)) {
			t.Fatalf("accepted %x, which reads as %x", file, again.Bytes())
		}
	})
}

func TestExportAndImport(t *testing.T) {
	var file bytes.Buffer
	from, to := newModel(t), oldRing(t)
	from.run(func(task Task) {
		for i := range 50 {
			from.put(task, fmt.Sprint(i), noise(5*i))
		}
		_, _ = task.Do(kv.Op{Kind: kv.Put, Key: "lease", Value: noise(200), TTL: time.Hour})
		_, _ = task.Lease(kv.LeaseOp{Name: "lock", Holder: "me", TTL: time.Hour})
		if totals, err := task.ExportWith(&file, kv.ExportOptions{KeyByKey: true}); err != nil || totals.Keys != 51 {
			t.Fatalf("%+v, %v", totals, err)
		}
	})
	to.bits = 6
	to.run(func(task Task) {
		to.put(task, "3", []byte("newer"))
		to.put(task, "40", []byte("newer"))
		if totals, err := task.Load(bytes.NewReader(file.Bytes()), kv.ImportOptions{}); err != nil || totals.Keys != 49 || totals.Skipped != 2 {
			t.Fatalf("%+v, %v", totals, err)
		}
		to.expect(task, "3", []byte("newer"))
		to.expect(task, "40", []byte("newer"))
		if totals, err := task.Load(bytes.NewReader(file.Bytes()), kv.ImportOptions{Overwrite: true}); err != nil || totals.Keys != 51 {
			t.Fatalf("%+v, %v", totals, err)
		}
		for i := range 50 {
			to.expect(task, fmt.Sprint(i), noise(5*i))
		}
		if r, err := task.Do(kv.Op{Key: "lease"}); err != nil || r.TTL.Round(time.Minute) != time.Hour {
			t.Fatalf("TTL %v, %v", r.TTL, err)
		}
	})
}

func TestFailedExportCannotBeImported(t *testing.T) {
	m := newModel(t)
	m.run(func(task Task) {
		m.fail(wire.Unavailable, func(op wire.Op) bool { return op.From>>60 == 15 })
		var file bytes.Buffer
		_, err := task.ExportWith(&file, kv.ExportOptions{KeyByKey: true})
		wantError(t, err, kv.ErrUnavailable, "")
		_, err = Verify(&file)
		wantError(t, err, kv.ErrInvalid, "")
	})
}
