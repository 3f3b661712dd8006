package simring_test

import (
	"slices"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/simring"
)

func TestArcsReturnToAPeerBehindFullOnes(t *testing.T) {
	r := simring.New(1, core.Config{Overlay: overlay.Config{LeafSet: 6}, Arcs: small})
	must(t, r.Grow(14))
	slices.SortFunc(r.Peers, func(a, b *simring.Peer) int { return a.ID.Compare(b.ID) })
	// From the middle outward, so that each arc has somewhere to go.
	for _, i := range []int{3, 2, 4, 1, 5, 0, 6} {
		r.Peers[i].Disk.NoRoom = true
		r.Run(5 * time.Second)
	}
	middle := r.Peers[3]
	if n := len(middle.Core.Arcs.Copies()); n > 0 {
		t.Fatalf("the full peer still holds %d arcs\n%v", n, r)
	}
	middle.Disk.NoRoom = false
	r.Run(5 * time.Second)
	if !r.Wait(func() bool { return middle.Core.Arcs.Settled() && len(middle.Core.Arcs.Copies()) > 0 }, time.Minute) {
		t.Fatalf("no arc has come back to %s\n%v", middle.ID.Short(), r)
	}
}
