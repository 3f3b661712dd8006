package store

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
)

func TestCacheKnowsTheLatestValueOrNothing(t *testing.T) {
	c, r, want := new(cache), rand.New(rand.NewPCG(7, 8)), map[string][]byte{}
	filler, hits := random(r, 4*SmallSize), 0
	const steps = 60_000
	for commit := uint64(1); commit <= steps; commit++ {
		key := fmt.Append(nil, r.IntN(8000))
		got := c.get(key, commit)
		if got != nil && !bytes.Equal(got, want[string(key)]) {
			t.Fatalf("commit %d: %s has another value", commit, key)
		}
		hits += min(len(got), 1)
		want[string(key)] = filler[r.IntN(SmallSize):][:r.IntN(SmallSize+100)]
		c.set(key, want[string(key)], commit)
		c.set(key, []byte("from a slow reader"), commit-1)
		if got := c.get(key, commit-1); got != nil {
			t.Fatal("an older view sees a later value")
		}
	}
	if c.head < 3*cacheBytes || hits < steps/3 {
		t.Fatalf("%d hits in %d bytes", hits, c.head)
	}
}
