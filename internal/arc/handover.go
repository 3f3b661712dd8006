package arc

import (
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/placement"
)

const (
	demandWindow = 500 * time.Millisecond
	// demandLeast is the fewest requests in a window that can move the lead.
	demandLeast = 16
)

// handOver passes the lead to a voter that is up to date.
func (l *leader) handOver(heir uint64) {
	l.handingOver = true
	l.sendHeld()
	l.r.node.TransferLeader(heir)
	l.keepAwake()
	l.r.schedule()
}

// demand finds a peer that makes nearly all of an arc's requests.
type demand struct {
	since time.Duration
	top   guid.ID
	// margin is top's requests less all others', as in a majority vote.
	margin, total int
}

func (d *demand) count(from guid.ID) {
	d.total++
	if d.margin == 0 {
		d.top = from
	}
	if d.top == from {
		d.margin++
	} else {
		d.margin--
	}
}

// dominant ends a window that is over, and returns the peer that made nine tenths of its
// requests. Otherwise it returns zero.
func (d *demand) dominant(now time.Duration) guid.ID {
	if now-d.since < demandWindow {
		return guid.ID{}
	}
	last := *d
	*d = demand{since: now}
	if last.total < demandLeast || last.margin < last.total*4/5 {
		return guid.ID{}
	}
	return last.top
}

// balance moves the lead of a healthy arc: to a voter that makes nearly all of its
// requests, which saves each a round trip, or after a move to the nearest voter, which
// spreads the leaders evenly.
func (l *leader) balance(group *placement.Group, wanted []guid.ID) {
	r, h := l.r, l.h
	peer := l.demand.dominant(h.env.Now())
	// Only a voter near the midpoint sees the best candidates. One that was chosen for its
	// zone or its room may be far out, and with a small leaf set any but the nearest.
	outlying := func(id guid.ID) bool { return !h.seesWholeRing() && !h.amongNearest(r.arc(), id) }
	if !peer.IsZero() && outlying(peer) {
		peer = guid.ID{}
	}
	if outlying(h.self) || peer.IsZero() && r.leadFromMidpoint {
		peer = wanted[0]
	}
	if peer.IsZero() {
		return
	}
	r.leadFromMidpoint = false
	if heir := group.Heir(func(m placement.Member) bool { return m.Peer == peer && m.Staying() }); heir != 0 {
		l.handOver(heir)
	}
}
