package keys

import (
	"sync"

	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// maxKnownArcs bounds the versions that a peer remembers.
const maxKnownArcs = 1 << 14

// transactions is what one peer's transactions have in common. The zero value works.
type transactions struct {
	mu sync.Mutex
	// bits is the longest prefix of any arc that has answered.
	bits uint8
	// versions holds the arcs that have answered, each with a version that it has reached.
	versions map[wire.Arc]kv.Version
	finished []wire.TxnID

	// finishing is the transactions of others that this peer finishes.
	finishing claims
	queue     txnQueue
}

// arcAt guesses the arc of a position. One that proves narrower refuses what straddles it,
// and the next guess is better. The version is one that the position's arc has surely
// reached, since halves go on from their parent's.
func (x *transactions) arcAt(position uint64) (wire.Arc, kv.Version) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for bits := x.bits; bits >= placement.FoundingBits; bits-- {
		if v, known := x.versions[wire.ArcOf(position, bits)]; known {
			return wire.ArcOf(position, bits), v
		}
	}
	return wire.ArcOf(position, max(x.bits, placement.FoundingBits)), 0
}

// note takes in the arc that has given a result, and a version that it has reached.
func (x *transactions) note(a wire.Arc, reached kv.Version) {
	if a.Bits == 0 {
		return // No arc has answered.
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.versions == nil || len(x.versions) >= maxKnownArcs {
		x.versions = map[wire.Arc]kv.Version{}
	}
	x.bits = max(x.bits, a.Bits)
	x.versions[a] = max(x.versions[a], reached)
	for bits := uint8(placement.FoundingBits); bits < a.Bits; bits++ {
		delete(x.versions, wire.ArcOf(a.Prefix, bits))
	}
}

// addFinished reports whether the ID is the first since the last takeFinished.
func (x *transactions) addFinished(id wire.TxnID) (first bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.finished = append(x.finished, id)
	return len(x.finished) == 1
}

func (x *transactions) takeFinished() []wire.TxnID {
	x.mu.Lock()
	defer x.mu.Unlock()
	ids := x.finished
	x.finished = nil
	return ids
}
