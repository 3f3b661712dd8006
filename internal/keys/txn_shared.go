package keys

import (
	"sync"

	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	// maxKnownArcs bounds the versions that a peer remembers.
	maxKnownArcs = 1 << 14
	// maxClaims bounds the transactions of others that a peer finishes at once.
	maxClaims = 1024
)

// transactions is what one peer's transactions have in common. The zero value works.
type transactions struct {
	mu sync.Mutex
	// bits is the longest prefix of any arc that has answered.
	bits uint8
	// versions holds a version that each arc has reached.
	versions map[wire.Arc]kv.Version
	finished []wire.TxnID
	claims   map[any]bool
}

// arcBits returns a length of prefix within which keys probably share an arc. An arc that
// proves otherwise refuses, and the next guess is better.
func (x *transactions) arcBits() uint8 {
	x.mu.Lock()
	defer x.mu.Unlock()
	return max(x.bits, placement.FoundingBits)
}

func (x *transactions) noteArc(a wire.Arc) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.bits = max(x.bits, a.Bits)
}

func (x *transactions) noteVersion(a wire.Arc, v kv.Version) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.versions == nil || len(x.versions) >= maxKnownArcs {
		x.versions = map[wire.Arc]kv.Version{}
	}
	x.versions[a] = max(x.versions[a], v)
}

// versionAt returns a version that the arc of a position has surely reached. That of its
// ancestors will do, since halves go on from their parent's.
func (x *transactions) versionAt(position uint64) (v kv.Version) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for bits := uint8(placement.FoundingBits); bits <= x.bits; bits++ {
		v = max(v, x.versions[wire.ArcOf(position, bits)])
	}
	return v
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

// claim reports whether the caller may work on something, which it must then release.
func (x *transactions) claim(what any) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.claims[what] || len(x.claims) >= maxClaims {
		return false
	}
	if x.claims == nil {
		x.claims = map[any]bool{}
	}
	x.claims[what] = true
	return true
}

func (x *transactions) release(what any) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.claims, what)
}
