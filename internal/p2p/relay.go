package p2p

import (
	"context"
	"io"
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

// A member that has dialled another asks it to dial back. One that cannot is on
// the far side of a NAT or a firewall, which makes it just the relay to have. No
// address needs to be known as public for this, so it works in any network.
const (
	dialBackService = "kringle/dial-back"
	maxRelays       = 3
	// dialBackWait, and a few round trips, is when a member takes a relay without
	// waiting for the answer. A firewall gives none, so a "no" takes seconds.
	dialBackWait = 250 * time.Millisecond
	// recheckRounds spaces the questions to a member that could not dial back.
	recheckRounds = 60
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

// dialBack tells a member whether its addresses lead to it from here.
func (t *Transport) dialBack(from ring.Caller, s ring.Stream) {
	ctx, cancel := context.WithTimeout(t.ctx, connectTimeout+handshakeTimeout)
	defer cancel()
	var found byte
	if a := t.book.get(from.ID).record; a != nil && t.visitor.finds(ctx, from.ID, directAddresses(a)) {
		found = 1
	}
	_, _ = s.Write([]byte{found})
}

// askDialBack returns whether l's peer can dial this one. No answer counts as no.
func (t *Transport) askDialBack(l *link) <-chan bool {
	answer := make(chan bool, 1)
	t.spawn(func() {
		var found [1]byte
		if s, err := t.Open(l.ctx, l.peer, dialBackService); err == nil {
			_, _ = io.ReadFull(s, found[:])
			s.Close()
		}
		answer <- found[0] == 1
	})
	return answer
}

// needsDialBack reports whether a new connection leaves it open if this peer can be dialled.
func (t *Transport) needsDialBack(c *connection) bool {
	members := t.cfg.Identity.Role() == ring.Member && c.Role == ring.Member
	return members && c.way == ring.Direct && c.dialled() && (!c.Local || len(t.cfg.Listeners.announce) > 0)
}

// checkReach keeps l's peer as a relay for as long as it cannot dial this one.
func (t *Transport) checkReach(l *link, c *connection, wait time.Duration) {
	defer t.setVerdict(l, dialable)
	for {
		answer := t.askDialBack(l)
		var found bool
		select {
		case found = <-answer:
		case <-time.After(wait):
			t.reserve(l, c)
			found = <-answer
		}
		if found || l.ctx.Err() != nil {
			return
		}
		t.reserve(l, c)
		t.setVerdict(l, undialable)
		asked := directAddresses(t.address.Load())
		for range recheckRounds {
			if !sleep(l.ctx, round) {
				return
			}
			// Another relay may have gone.
			t.reserve(l, c)
			if !slices.Equal(asked, directAddresses(t.address.Load())) {
				break
			}
		}
	}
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
