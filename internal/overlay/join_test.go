package overlay_test

import (
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/overlay"
)

func TestEveryKeyReachesItsRoot(t *testing.T) {
	sizes(t, 5, func(r *ring) {
		r.checkRouting()
		if n := r.count(overlay.Suspected); n > 0 {
			r.t.Errorf("%d suspicions in a ring without faults", n)
		}
	})
}

func TestTwentyJoinAtOnce(t *testing.T) {
	for _, leafSet := range []int{2, 8, 32} {
		seeds(t, 20, overlay.Config{LeafSet: leafSet}, func(r *ring) {
			r.grow(1)
			founder := r.peers[0]
			for range 20 {
				r.add().Join([]guid.ID{founder.id})
			}
			// No two ready peers may claim a key at any moment on the way.
			var keys []guid.ID
			for range 200 {
				keys = append(keys, r.send(r.pick(r.peers)))
				r.Run(2 * time.Millisecond)
			}
			r.converge(3 * time.Second)
			r.awaitAll(5*time.Second, keys)
		})
	}
}
