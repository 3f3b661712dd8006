package dht

import (
	"cmp"
	"context"
	"os"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/p2p"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/ring"
)

func (s *starter) openTransport(n *Node) (err error) {
	n.transport, err = p2p.New(p2p.Config{
		Identity: s.identity, Dir: s.cfg.Dir, Listeners: s.listeners,
		Name: cmp.Or(s.cfg.Name, hostName()), Host: s.cfg.Host, MapPort: s.cfg.MapPort,
		MaxLinks: s.cfg.MaxLinks, MDNS: s.cfg.MDNS, Dial: s.cfg.Dial, Logger: n.log,
	}, linkEvents{n})
	if err != nil {
		return err
	}
	n.HandleAsk(healthTopic, CacheOnly, n.describeHealth)
	// This peer's own address must be on disk, or a copy could not find the original.
	return n.transport.Save()
}

// hostName returns the machine's name, or "peer" if that is not fit to be a peer's.
func hostName() string {
	name, _ := os.Hostname()
	if ring.CheckName(name) != nil {
		return "peer"
	}
	return name
}

func (s *starter) startTransport(n *Node) {
	if err := n.transport.Start(); err != nil {
		n.halt(err)
	}
	if s.origin == Resumed && s.ticket != nil {
		n.transport.MeetAll(p2p.TicketAddresses(*s.ticket))
	}
}

// Meet links to the member that listens at an address, a multiaddr or HOST:PORT,
// and returns its GUID. It heals a ring whose addresses have all changed.
func (n *Node) Meet(ctx context.Context, address string) (guid.ID, error) {
	if n.ctx.Err() != nil {
		return guid.ID{}, ErrClosed
	}
	return n.transport.Meet(ctx, address)
}

func relayWarning(members []Status) string {
	var reaches []ring.Reach
	for _, s := range members {
		reaches = append(reaches, s.Reach)
	}
	return ring.RelayWarning(reaches)
}

// linkEvents passes what the transport hears to the loop.
type linkEvents struct{ n *Node }

func (h linkEvents) Deliver(from guid.ID, role Role, batch []wire.Message, size int) {
	h.n.loop.Deliver(from, role, batch, size)
}

func (h linkEvents) LinkClosed(peer guid.ID) {
	h.tellWatchers(func(w proc.LinkWatcher) { w.LinkClosed(peer) })
}

func (h linkEvents) DialFailed(peer guid.ID) {
	h.tellWatchers(func(w proc.LinkWatcher) { w.DialFailed(peer) })
}

func (h linkEvents) tellWatchers(tell func(proc.LinkWatcher)) {
	h.n.post(func() {
		tell(h.n.core)
		h.n.apps.TellWatchers(tell)
	})
}

// Unknown looks the peer's own GUID up. It is that key's root, so it answers,
// and its answer brings a link.
func (h linkEvents) Unknown(peer guid.ID) {
	h.n.post(func() { h.n.core.Overlay.Lookup(peer, func(guid.ID, bool) {}) })
}

func (h linkEvents) Banned(ban wire.Ban) {
	if ban.Kind == wire.BanPeer {
		h.n.events.publish(Event{Kind: EventEvicted, Peer: ban.Subject})
	}
	h.n.post(func() {
		h.n.core.Overlay.Forget(ban.Subject)
		h.n.core.Arcs.Evict(ban.Subject)
	})
}

func (h linkEvents) Refused(err error) { h.n.halt(err) }

// ReachChanged gives the loop a turn, after which it looks at whether the peer is ready.
func (h linkEvents) ReachChanged() { h.n.post(func() {}) }
