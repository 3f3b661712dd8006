package wire_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/kringle/kringle/internal/wire"
)

func setOf(t *testing.T, n int, draw func() wire.Pattern) (set wire.Patterns) {
	t.Helper()
	for range n {
		p := draw()
		standIn := set.StandIn(p)
		if !slices.Contains(set, standIn) {
			set = append(set, standIn)
		}
		// If a second try asked for more, a leader would log one Follow after the other.
		if !standIn.Covers(p) || !slices.Contains(set, set.StandIn(p)) || len(set) > wire.MaxPatterns {
			t.Fatalf("%v stands for %v in a set of %d", standIn, p, len(set))
		}
	}
	return set
}

func TestAnyPatternsMakeASmallSet(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, alphabet := range []int{2, 16, 256} {
		setOf(t, 3000, func() wire.Pattern {
			key := make([]byte, 1+rng.IntN(200))
			for i := range key {
				key[i] = byte(rng.IntN(alphabet))
			}
			return wire.Pattern{Key: string(key), Prefix: rng.IntN(2) == 0}
		})
	}
}

func TestManyPatternsWidenOnlyToWhatTheyShare(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	set := setOf(t, 10_000, func() wire.Pattern { return wire.Pattern{Key: fmt.Sprint("user/", rng.Uint32())} })
	if i := slices.IndexFunc(set, func(p wire.Pattern) bool { return !strings.HasPrefix(p.Key, "user/") }); i >= 0 {
		t.Fatalf("%v matches more than users", set[i])
	}
}
