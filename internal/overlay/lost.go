package overlay

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
)

const (
	maxLost      = 64
	maxForgotten = 1024
	// maxRetryWait bounds how long two halves of a ring stay apart once they can
	// reach each other again.
	maxRetryWait = 30 * time.Second
)

// lostPeer is a peer that was given up for dead, but may only be cut off.
type lostPeer struct {
	peer      guid.ID
	at, tried time.Duration
	// sought says that this peer keeps trying to reach it. In a large ring only
	// the lost peer's successor does.
	sought    bool
	announced bool
}

func (o *Overlay) findLost(peer guid.ID) *lostPeer {
	for i := range o.lost {
		if o.lost[i].peer == peer {
			return &o.lost[i]
		}
	}
	return nil
}

// lose records a loss. The result is valid until the list next changes.
func (o *Overlay) lose(peer guid.ID, sought bool) *lostPeer {
	if l := o.findLost(peer); l != nil {
		l.sought = l.sought || sought
		return l
	}
	if len(o.lost) == maxLost {
		oldest := max(slices.IndexFunc(o.lost, func(l lostPeer) bool { return !l.sought }), 0)
		o.lost = slices.Delete(o.lost, oldest, oldest+1)
	}
	now := o.net.Now()
	o.lost = append(o.lost, lostPeer{peer: peer, at: now, tried: now, sought: sought, announced: true})
	return &o.lost[len(o.lost)-1]
}

func (o *Overlay) unlose(peer guid.ID) {
	o.lost = slices.DeleteFunc(o.lost, func(l lostPeer) bool { return l.peer == peer })
}

// justLost reports whether others may still name peer only because they have
// not heard of its death.
func (o *Overlay) justLost(peer guid.ID) bool {
	l := o.findLost(peer)
	return l != nil && o.phase == ready && o.since(l.at) < 4*o.cfg.Heartbeat
}

func (o *Overlay) announceLost(peer guid.ID) {
	if l := o.findLost(peer); l != nil {
		l.announced = true
		o.announce(peer)
	}
}

func (o *Overlay) retry(l *lostPeer) {
	l.tried = o.net.Now()
	o.sendGreet(l.peer)
}

// tendLost retries a few lost peers, ever more slowly, and drops the ones that
// others look for.
func (o *Overlay) tendLost() {
	if len(o.lost) == 0 {
		return
	}
	soonest := 2 * o.cfg.Heartbeat
	if !o.whole() {
		soonest *= 16
	}
	budget := 4
	start := o.net.Rand().IntN(len(o.lost))
	for i := range o.lost {
		l := &o.lost[(start+i)%len(o.lost)]
		if !l.announced && o.since(l.at) > 2*o.cfg.Heartbeat {
			l.sought = true
			o.announceLost(l.peer)
		}
		wait := max(soonest, min(o.since(l.at)/8, maxRetryWait))
		if l.sought && budget > 0 && o.since(l.tried) >= wait {
			budget--
			o.retry(l)
		}
	}
	o.lost = slices.DeleteFunc(o.lost, func(l lostPeer) bool { return !l.sought && o.since(l.at) > maxRetryWait })
}

// Forget drops a peer for good, because it was evicted or has left.
func (o *Overlay) Forget(peer guid.ID) {
	if o.shuns(peer) {
		return
	}
	if len(o.forgotten) == maxForgotten {
		o.forgotten = slices.Delete(o.forgotten, 0, 1)
	}
	o.forgotten = append(o.forgotten, peer)
	o.unlose(peer)
	o.remove(peer, Departed)
	o.progress()
}
