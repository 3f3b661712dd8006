package arc

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// handOver passes the lead to the nearest up-to-date voter that suits, if any.
func (l *leadership) handOver(lay *layout, suits func(wire.Member) bool) bool {
	heirs := slices.DeleteFunc(slices.Clone(lay.voters), func(m wire.Member) bool {
		return m.ID == l.id || m.Seat == wire.Outgoing || !slices.Contains(lay.upToDate, m.ID) || !suits(m)
	})
	if len(heirs) == 0 {
		return false
	}
	mid := l.arc().Midpoint()
	l.handingOver = true
	for _, f := range l.followers {
		f.release(l.h)
	}
	l.node.TransferLeader(slices.MinFunc(heirs, func(a, b wire.Member) int { return mid.Nearer(a.Peer, b.Peer) }).ID)
	l.stir()
	return true
}

// demand finds a peer that makes nearly all of an arc's requests.
type demand struct {
	since time.Duration
	top   guid.ID
	// margin is top's requests less all others', as in a majority vote.
	margin, total int
}

const (
	demandWindow = 500 * time.Millisecond
	demandLeast  = 16
)

func (d *demand) count(from guid.ID) {
	if d.total++; d.margin == 0 {
		d.top = from
	}
	if d.top == from {
		d.margin++
	} else {
		d.margin--
	}
}

// balance moves the lead of a healthy arc: to a voter that makes nearly all of its
// requests, which saves each a round trip, or after a move to the nearest voter,
// which spreads the leaders evenly.
func (l *leadership) balance(lay *layout) {
	heir := l.h.self
	if now, d := l.h.env.Now(), l.demand; now-d.since >= demandWindow {
		l.demand = demand{since: now}
		if d.total >= demandLeast && d.margin >= d.total*4/5 {
			heir, l.recentre = d.top, false
		}
	}
	// With a small leaf set, only the nearest voter is sure to see all candidates.
	if l.recentre || l.h.self == lay.wanted[len(lay.wanted)-1] && l.h.atEdge(lay.wanted) {
		heir, l.recentre = lay.wanted[0], false
	}
	if heir != l.h.self {
		l.handOver(lay, func(m wire.Member) bool { return m.Peer == heir && l.staying(m) })
	}
}
