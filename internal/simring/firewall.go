package simring

import (
	"slices"
	"time"

	"github.com/kringle/kringle/testnet/sim"
)

const (
	// keepAlive is how long a link outlives a relay that has died in silence.
	keepAlive = 5 * time.Second
	// relayTrips is the round trips that it takes to open a relayed link.
	relayTrips = 3
)

// firewalls holds the links to peers that cannot be dialled. No hole is ever
// punched, which is the worst case.
type firewalls struct {
	// direct holds the links that such a peer has dialled, itself first. It is nil
	// while there is no firewall.
	direct  map[[2]*sim.Node]bool
	relayed []*relayedLink
	// carried counts the messages that went through a relay.
	carried int
}

type relayedLink struct {
	ends  [2]*sim.Node
	relay *sim.Node
	opens time.Duration
}

// Firewall makes it impossible to dial the peer, from now on. It is reached over
// links that it has dialled itself, or else through another member.
func (p *Peer) Firewall() {
	p.firewalled = true
	if p.ring.firewalls.direct == nil {
		p.ring.firewalls.direct = map[[2]*sim.Node]bool{}
	}
}

// Relayed counts the messages that have gone through a relay.
func (r *Ring) Relayed() int { return r.firewalls.carried }

// throughFirewall decides the fate of a message that needs a relay.
func (r *Ring) throughFirewall(from *sim.Node, receiver *Peer) (fate sim.Fate, relayed bool) {
	if r.firewalls.direct == nil {
		return fate, false
	}
	sender := r.byID[from.Self()]
	if !receiver.firewalled {
		if sender.firewalled {
			r.firewalls.direct[[2]*sim.Node{from, receiver.Node}] = true
		}
		return fate, false
	}
	if r.firewalls.direct[[2]*sim.Node{receiver.Node, from}] {
		return fate, false
	}
	link := r.relayedLink(from, receiver.Node)
	if link == nil {
		from.After(time.Second, func() { sender.Core.DialFailed(receiver.ID) })
		return sim.Fate{Lost: true}, true
	}
	if !r.carries(link.relay, from, receiver.Node) {
		return sim.Fate{Lost: true}, true
	}
	r.firewalls.carried++
	detour := from.Latency(link.relay) + link.relay.Latency(receiver.Node) - from.Latency(receiver.Node)
	return sim.Fate{Late: max(detour, 0) + max(link.opens-r.Now(), 0)}, true
}

func (r *Ring) carries(relay, from, to *sim.Node) bool {
	return !relay.Crashed() && !relay.Frozen() &&
		!r.cuts[path{from.Self(), relay.Self()}] && !r.cuts[path{relay.Self(), to.Self()}]
}

// relayedLink finds or opens a link. It returns nil if no member can carry one.
func (r *Ring) relayedLink(from, to *sim.Node) *relayedLink {
	for _, link := range r.firewalls.relayed {
		if link.ends == [2]*sim.Node{from, to} || link.ends == [2]*sim.Node{to, from} {
			return link
		}
	}
	relays := r.where(func(p *Peer) bool {
		return !p.Guest && !p.firewalled && r.carries(p.Node, from, to) && r.carries(p.Node, to, from)
	})
	if len(relays) == 0 {
		return nil
	}
	relay := pick(r.Rand(), relays...).Node
	trip := 2 * (from.Latency(relay) + relay.Latency(to))
	link := &relayedLink{ends: [2]*sim.Node{from, to}, relay: relay, opens: r.Now() + relayTrips*trip}
	r.firewalls.relayed = append(r.firewalls.relayed, link)
	return link
}

// closeRelayed closes the links that a node carried, once their ends notice.
func (r *Ring) closeRelayed(relay *sim.Node, noticed time.Duration) {
	if len(r.firewalls.relayed) == 0 {
		return
	}
	r.After(noticed, func() {
		r.firewalls.relayed = slices.DeleteFunc(r.firewalls.relayed, func(link *relayedLink) bool {
			if link.relay != relay {
				return false
			}
			for i, end := range link.ends {
				end.After(0, func() { r.byID[end.Self()].Core.LinkClosed(link.ends[1-i].Self()) })
			}
			return true
		})
	})
}
