package store

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestBatchHasEachKeysLastValueInOrder(t *testing.T) {
	r := rand.New(rand.NewPCG(11, 12))
	// Keys that end in zeros, or share very many bytes, look alike to a sort by words.
	starts := []string{"", "d\x00\x00\x00\x01", strings.Repeat("shared", 60)}
	batch, want := new(Batch), contentsMap{}
	for range 20_000 {
		key := starts[r.IntN(len(starts))]
		for range r.IntN(14) {
			key += string("\x00\x00ab"[r.IntN(4)])
		}
		if c, _ := batch.get(hashed(key)); string(c.data) != want[key] {
			t.Fatalf("%q is %q, want %q", key, c.data, want[key])
		}
		want[key] += "x"
		batch.Set(key, []byte(want[key]))
	}
	var got []string
	for key := range batch.All {
		got = append(got, key)
	}
	if !slices.Equal(got, slices.Sorted(maps.Keys(want))) {
		t.Fatalf("it yields %d of %d keys, or in another order", len(got), len(want))
	}
}
