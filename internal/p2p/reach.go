package p2p

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

// verdict is what a linked member has found when it dialled back.
type verdict uint8

const (
	dialable verdict = iota // or it was never asked
	awaited
	undialable
)

func (t *Transport) setVerdict(l *link, v verdict) {
	t.mu.Lock()
	l.verdict = v
	if v == dialable {
		l.relays = false
	}
	if l.ctx.Err() == nil {
		t.checked = true
		t.hidden = t.anyLink(undialable) != nil
	}
	t.mu.Unlock()
	t.publish(0)
	t.judgeReach()
}

func (t *Transport) anyLink(v verdict) *link {
	for _, l := range t.links {
		if l.verdict == v {
			return l
		}
	}
	return nil
}

// whyUnreachable says why other members cannot reach this one, if they cannot.
func (t *Transport) whyUnreachable() string {
	const advice = "forward its port on the router or open it in the firewall, and name the outside address with --announce"
	if len(t.relayRecords()) > 0 {
		return ""
	}
	if l := t.anyLink(undialable); l != nil {
		return fmt.Sprintf("peer %s cannot dial this peer, and no member relays for it; %s", l.peer.Short(), advice)
	}
	if t.hidden && len(t.memberLinks(1)) == 0 {
		return "this peer is behind NAT or a firewall, and none of the members that relay for it answers; start one, or " + advice
	}
	return ""
}

// judgeReach updates what Reachable returns.
func (t *Transport) judgeReach() {
	t.mu.Lock()
	problem := t.whyUnreachable()
	pending := !t.checked && t.anyLink(awaited) != nil && len(t.relayRecords()) == 0
	unreachable := problem != "" || pending
	changed := t.unreachable.Swap(unreachable) != unreachable
	closed := t.closed
	t.mu.Unlock()
	if problem != "" && !closed {
		t.complain("not ready", "the ring", errors.New(problem))
	}
	if changed {
		t.handler.ReachChanged()
	}
}

// Reachable reports whether other members can reach this peer, as far as it knows.
func (t *Transport) Reachable() bool { return !t.unreachable.Load() }

// Reach describes how this peer is linked to the members of its ring.
func (t *Transport) Reach() ring.Reach {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := ring.Reach{Way: ring.Direct, Problem: t.whyUnreachable()}
	for _, a := range t.relayRecords() {
		r.Relays = append(r.Relays, a.Key.ID())
	}
	for _, l := range t.memberLinks(len(t.links)) {
		switch l.conn.way {
		case ring.Punched:
			r.Punched = append(r.Punched, l.peer)
		case ring.Relayed:
			r.Relayed = append(r.Relayed, l.peer)
		}
	}
	slices.SortFunc(r.Punched, guid.ID.Compare)
	slices.SortFunc(r.Relayed, guid.ID.Compare)
	switch {
	case r.Problem != "":
		r.Way = ring.Unreachable
	case len(r.Relayed) > 0:
		r.Way = ring.Relayed
	case len(r.Punched) > 0:
		r.Way = ring.Punched
	}
	return r
}
