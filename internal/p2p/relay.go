package p2p

import (
	"math"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"
	circuit "github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/proto"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/relay"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

const (
	maxRelays = 3
	// A reservation ends with its connection. Its client also checks its time of
	// expiry against its own clock, so that must lie beyond any clock's error.
	reservationTTL = 250 * 365 * 24 * time.Hour
)

// startRelay relays for the ring's own peers, unless the caller's Host has a relay of its own.
func (t *Transport) startRelay() (err error) {
	if slices.Contains(t.host.Mux().Protocols(), circuit.ProtoIDv2Hop) {
		return nil
	}
	t.relay, err = relay.New(t.host, relay.WithACL(relayGate{t}), relay.WithResources(relay.Resources{
		ReservationTTL: reservationTTL, MaxCircuits: maxStreams, BufferSize: 32 << 10,
		MaxReservations: math.MaxInt, MaxReservationsPerIP: math.MaxInt, MaxReservationsPerASN: math.MaxInt,
	}))
	return err
}

type relayGate struct{ t *Transport }

func (g relayGate) AllowReserve(id peer.ID, _ ma.Multiaddr) bool { return g.has(id, ring.Member) }

func (g relayGate) AllowConnect(from peer.ID, _ ma.Multiaddr, to peer.ID) bool {
	return g.has(from, ring.CacheOnly) && g.has(to, ring.Member)
}

func (g relayGate) has(id peer.ID, role ring.Role) bool {
	for _, conn := range g.t.host.Network().ConnsToPeer(id) {
		if caller, ok := g.t.callerAt(conn); ok && caller.Role.Includes(role) {
			return true
		}
	}
	return false
}

// reserve makes l's peer a relay of this one, if it needs another.
func (t *Transport) reserve(l *link, c *connection) {
	t.reserving.Lock()
	defer t.reserving.Unlock()
	t.mu.Lock()
	needless := l.relays || len(t.relayRecords()) >= maxRelays
	t.mu.Unlock()
	if needless || !c.hello.Relays || !slices.Contains(t.host.Mux().Protocols(), circuit.ProtoIDv2Stop) {
		return
	}
	if _, err := client.Reserve(l.ctx, t.host, peer.AddrInfo{ID: c.ends.RemotePeer()}); err != nil {
		t.log.Debug("no reservation", "relay", l.peer, "err", err)
		return
	}
	t.mu.Lock()
	l.relays = true
	t.mu.Unlock()
	t.publish(0)
	t.judgeReach()
}

// relayRecords returns the records of this peer's relays, in a fixed order.
func (t *Transport) relayRecords() (records []*wire.Address) {
	for _, l := range t.links {
		if !l.relays {
			continue
		}
		if a := t.book.get(l.peer).record; a != nil {
			records = append(records, a)
		}
	}
	slices.SortFunc(records, func(a, b *wire.Address) int { return slices.Compare(a.Key[:], b.Key[:]) })
	return records
}

// seekRelay links to one more member that needs no relay itself, so that the loss
// of one relay is survived in a ring whose leaf sets hold few of them.
func (t *Transport) seekRelay() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.hidden || len(t.relayRecords()) >= 2 {
		return
	}
	// Looking at an entry moves it to the front, so the oldest is another each time.
	for _, member := range slices.Backward(t.Acquaintances()) {
		a := t.book.get(member).record
		if t.links[member] == nil && a != nil && len(relaysOf(a)) == 0 {
			t.linkTo(member)
			return
		}
	}
}
