package simring_test

import (
	"bytes"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

func exportOf(t *testing.T, r *tasks) []byte {
	t.Helper()
	var file bytes.Buffer
	must(t, r.run(func(task keys.Task) error { _, err := task.Export(&file); return err }))
	return file.Bytes()
}

func importInto(t *testing.T, r *tasks, file []byte, o kv.ImportOptions) (totals kv.Totals) {
	t.Helper()
	must(t, r.runOn(r.Peers[0], func(task keys.Task) (err error) { totals, err = task.Load(bytes.NewReader(file), o); return err }))
	return totals
}

func TestImportStoresManyKeysAtOnceInManyArcs(t *testing.T) {
	const count = 3000
	// Long keys make a file of several sections, and some of the values are big ones.
	want := map[string]string{}
	for i := range count {
		want[fmt.Sprint(strings.Repeat("k", 900), i)] = strings.Repeat("v", i%chunkSize+i/(count-5)*chunkSize)
	}
	var unordered bytes.Buffer
	must(t, keys.WriteFile(&unordered, func(yield func(string, []byte) bool) {
		for key, value := range want {
			yield(key, []byte(value))
		}
	}))
	from := txnRing(t, 1, nil)
	importInto(t, from, unordered.Bytes(), kv.ImportOptions{})
	expiring := put("expiring", "soon")
	expiring.TTL, want["expiring"] = time.Hour, "soon"
	expect(t, from.Peers[0], expiring, wire.OK)
	file := exportOf(t, from)

	// This ring has narrower arcs than an importer first takes them to be.
	var batches []uint64
	singles := 0
	to := txnRing(t, 9, func(op *wire.Op) {
		if op.Kind == kv.Put && op.Table == wire.Users {
			singles++
		}
		if op.Kind == wire.Commit {
			batches = append(batches, op.From)
		}
	})
	existing := fmt.Sprint(strings.Repeat("k", 900), 7)
	expect(t, to.Peers[0], put(existing, "newer"), wire.OK)
	if totals := importInto(t, to, file, kv.ImportOptions{}); totals.Keys != count || totals.Skipped != 1 {
		t.Fatalf("imported %+v", totals)
	}
	if len(batches) == 0 || len(batches) > count/10 {
		t.Errorf("%d keys took %d batches", count, len(batches))
	}
	reached := uint64(0)
	for _, position := range batches[:len(batches)/4] {
		reached = max(reached, position)
	}
	if reached < 1<<63 {
		t.Error("the first quarter of the import stayed in one half of the ring")
	}
	if totals := importInto(t, to, file, kv.ImportOptions{}); totals != (kv.Totals{Skipped: count + 1}) || singles > count/30 {
		t.Fatalf("a second import made %d single puts, and did %+v", singles, totals)
	}
	expectValue(t, to.Peers[0], existing, "newer")
	if totals := importInto(t, to, file, kv.ImportOptions{Overwrite: true}); totals.Keys != count+1 {
		t.Fatalf("imported %+v", totals)
	}
	again := exportOf(t, to)
	if got, err := recordsOf(again); !maps.Equal(got, want) {
		t.Fatalf("the ring has %d keys of %d: %v", len(got), len(want), err)
	}
	if !bytes.Equal(again, file) {
		t.Error("a time of expiry has changed")
	}
}
