package trust

import (
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// Whoever has a member's folder has the ring's keys, and can sign any credential.
// So evicting a member starts an epoch: a new key, and a roster of the peers that
// remain. From then on a credential counts only if its peer is on that roster, or
// has a pass signed with the new key, which only members on the roster are given.

// Peer is a peer with its role.
type Peer struct {
	ID   guid.ID   `json:"id"`
	Role ring.Role `json:"role"`
}

// entry is what a roster holds of a peer. Strangers see rosters, so it names nobody.
func (p Peer) entry(epoch wire.PublicKey) guid.ID {
	return guid.Of(fmt.Appendf(nil, "kringle roster %x %s %d", epoch, p.ID, p.Role))
}

func (p Peer) passText() []byte { return fmt.Appendf(nil, "kringle pass %s %d", p.ID, p.Role) }

// Admits reports whether a peer belongs to the ring in an epoch.
func Admits(e *wire.Epoch, p Peer, pass []byte) bool {
	_, listed := slices.BinarySearchFunc(e.Roster, p.entry(e.Key), guid.ID.Compare)
	return listed || ed25519.Verify(e.Key[:], p.passText(), pass)
}

// epochText is what each signature of an epoch covers: all but the signatures.
func epochText(e wire.Epoch) []byte {
	e.Own, e.Author.Signature, e.Past = wire.Signature{}, wire.Signature{}, slices.Clone(e.Past)
	for i := range e.Past {
		e.Past[i].Signature = wire.Signature{}
	}
	digest := sha256.Sum256(codec.Append(nil, &e))
	return append([]byte("kringle epoch "), digest[:]...)
}

func newEpoch(key, author Key, past []Key, remaining []Peer) wire.Epoch {
	e := wire.Epoch{Key: key.Public(), Author: wire.Endorsement{Key: author.Public()}}
	for _, p := range remaining {
		e.Roster = append(e.Roster, p.entry(e.Key))
	}
	slices.SortFunc(e.Roster, guid.ID.Compare)
	e.Roster = slices.Compact(e.Roster)
	for _, old := range past {
		e.Past = append(e.Past, wire.Endorsement{Key: old.Public()})
	}
	text := epochText(e)
	for i, old := range past {
		e.Past[i].Signature = old.sign(text)
	}
	e.Own, e.Author.Signature = key.sign(text), author.sign(text)
	return e
}

// Authentic reports whether all signatures of an epoch are right, and the ring's is among them.
func Authentic(e *wire.Epoch, ringKey wire.PublicKey) bool {
	text := epochText(*e)
	forged := func(s wire.Endorsement) bool { return !ed25519.Verify(s.Key[:], text, s.Signature[:]) }
	return Replaces(e, ringKey) && !slices.ContainsFunc(e.Past, forged) &&
		!forged(e.Author) && !forged(wire.Endorsement{Key: e.Key, Signature: e.Own})
}

// Replaces reports whether an epoch comes after that of a key.
func Replaces(e *wire.Epoch, key wire.PublicKey) bool {
	return slices.ContainsFunc(e.Past, func(s wire.Endorsement) bool { return s.Key == key })
}

// mayFollow reports whether a peer that knows head takes next. Whoever head has
// shut out can neither sign with its key nor is on its roster, and so has no way
// to start an epoch of its own.
func mayFollow(next, head *wire.Epoch) bool {
	return Replaces(next, head.Key) || Admits(head, Peer{next.Author.Key.ID(), ring.Member}, nil)
}
