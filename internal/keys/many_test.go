package keys

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

func TestListAndScanFindEachKeyOnce(t *testing.T) {
	m := newModel(t)
	m.fail(wire.TooNew, func(op wire.Op) bool { return op.Names != nil })
	m.run(func(task Task) {
		want := map[string]int64{}
		for i := range 100 {
			want[fmt.Sprint("a/", i)] = int64(i)
			m.put(task, fmt.Sprint("a/", i), noise(i))
			m.put(task, fmt.Sprint("b/", i), nil)
		}
		var listed []kv.Entry
		found := map[string]int64{}
		for e, err := range task.List("a/") {
			if err != nil {
				t.Fatal(err)
			}
			if listed, found[e.Key] = append(listed, e), e.Size; len(listed) == 40 {
				m.bits++
			}
		}
		if len(listed) != len(want) || !maps.Equal(found, want) {
			t.Fatalf("listed %d keys: %v", len(listed), found)
		}
		var scanned []kv.Entry
		for cursor := uint64(0); ; {
			page, next, err := task.Scan("a/", cursor, 7)
			if err != nil || len(page) > 7 {
				t.Fatalf("a page of %d, %v", len(page), err)
			}
			if scanned, cursor = append(scanned, page...), next; next == 0 {
				break
			}
		}
		if !slices.Equal(scanned, listed) {
			t.Fatalf("scanned %v, listed %v", scanned, listed)
		}
	})
}

func TestListFailsRatherThanSkips(t *testing.T) {
	m := newModel(t)
	m.fail(wire.Unavailable, func(op wire.Op) bool { return op.From>>60 == 9 })
	m.run(func(task Task) {
		var last error
		for _, err := range task.List("") {
			last = err
		}
		wantError(t, last, kv.ErrUnavailable, "status --ring")
	})
}
