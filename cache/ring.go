package cache

import (
	"context"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

// Ring is what the cache needs of its peer. A *dht.Node is one.
type Ring interface {
	ID() guid.ID
	Role() ring.Role
	// Home returns the root of a key, or a guess if ctx ends. It is never a guest.
	Home(ctx context.Context, key guid.ID) (guid.ID, error)
	// Guess is Home from what this peer knows, if that names one. A guest's may be out of date.
	Guess(key guid.ID) (home guid.ID, known bool)
	// LeafSet returns the members around this peer.
	LeafSet(ctx context.Context) ([]guid.ID, error)
	// Suspect reports a peer that did not answer.
	Suspect(peer guid.ID)

	// OpenStream reaches another peer's HandleStream for the protocol.
	OpenStream(ctx context.Context, peer guid.ID, protocol string) (ring.Stream, error)
	HandleStream(protocol string, least ring.Role, h func(ring.Caller, ring.Stream))
	// Ask reaches every member's HandleAsk for the topic.
	Ask(ctx context.Context, topic string, request []byte) (replies []ring.Reply, unreached []string, err error)
	HandleAsk(topic string, least ring.Role, h func(ctx context.Context, request []byte) []byte)

	// OpenSetting follows a setting of the whole ring, on a member.
	OpenSetting(name string, apply func(value []byte)) (ring.Setting, error)
	// BeforeLeave has f called before this member leaves for good.
	BeforeLeave(f func(ctx context.Context))
}
