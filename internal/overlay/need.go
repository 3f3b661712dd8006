package overlay

import (
	"math"
	"slices"

	"github.com/kringle/kringle/guid"
)

const (
	// loadGaps is how many gaps around a peer decide its load: with three replicas, it
	// holds half of the three on either side.
	loadGaps = 6
	// gapWeight makes the width of a single gap count a little too. It decides a peer's
	// share of keys as a root, and of arcs as a leader.
	gapWeight = 0.25
)

// need rates a place within the leaf set by how much a peer there would relieve the
// fullest peers. The ratings of all peers are on one scale.
func (o *Overlay) need(id guid.ID) uint64 {
	peers := append(o.LeafSet(), o.self)
	for _, r := range o.reserved {
		peers = append(peers, r.id)
	}
	var ahead []float64
	for _, peer := range peers {
		if peer != id {
			ahead = append(ahead, peer.Sub(id).Fraction())
		}
	}
	slices.Sort(ahead)
	ahead = slices.Compact(ahead)
	n := min(loadGaps, o.cfg.LeafSet/2, len(ahead))
	if n == 0 {
		return 0
	}
	gain := relief(ahead, n) + gapWeight*relief(ahead, 1)
	return uint64(math.Sqrt(max(gain, 0)) * (1 << 60))
}

// relief is how much the strain of all runs of n gaps falls when a peer joins at zero.
// ahead lists the ways clockwise from there to the other peers, in order.
func relief(ahead []float64, n int) float64 {
	var behind []float64
	for _, way := range ahead[len(ahead)-n:] {
		behind = append(behind, way-1)
	}
	return strain(slices.Concat(behind, ahead[:n]), n) - strain(slices.Concat(behind, []float64{0}, ahead[:n]), n)
}

// strain adds up the squares of the mean gap in each run of n gaps. It is least where all
// runs are equally wide.
func strain(points []float64, n int) (sum float64) {
	for i := range len(points) - n {
		gap := (points[i+n] - points[i]) / float64(n)
		sum += float64(gap * gap) // The conversion forbids fusing, so that seeds replay on any processor.
	}
	return sum
}
