package client

import (
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
)

// silentAfter is how long a peer may say nothing before another is tried, beyond its
// round trips and the time for the bytes in flight.
const silentAfter = timing.ParkFor + timing.Heartbeat

// slowMiB is how long a MiB takes to the leader and on to a follower at 4 Mbit/s.
const slowMiB = 4 * time.Second

// Tick makes the attempts that are due, and ends the calls whose time is up.
func (cl *Client) Tick() {
	now := cl.Env.Now()
	for _, queue := range cl.queues() {
		for len(*queue) > 0 && now-(*queue)[0].began > queueFor {
			cl.dequeue(queue).done(wire.Result{Status: wire.Busy})
		}
	}
	// Backwards, because a call that ends gives its place to the last.
	for i := len(cl.active) - 1; i >= 0; i-- {
		switch c := cl.active[i]; {
		case now < c.due:
		case now-c.began > deadline-2*timing.Tick:
			cl.fail(c)
		case c.awaited == 0:
			cl.try(c)
		case c.target != cl.self:
			cl.checkAttempt(c, now-c.sent)
		}
	}
	if len(cl.active) > 0 {
		cl.Ticker.Wake()
	}
}

// checkAttempt waits on for a peer that is only busy, since a repeat would add to its
// load, and turns from one that is silent.
func (cl *Client) checkAttempt(c *call, waited time.Duration) {
	maySayNothing := silentAfter + 4*cl.Host.RTT(c.target) + time.Duration(cl.activeBytes>>20)*timing.Heartbeat
	lostAfter := 3*maySayNothing + time.Duration(len(c.unanswered)-1)*time.Second
	// On a slow line a large write takes seconds, and its repeat would hold up the next.
	lostAfter += slowMiB * time.Duration(c.op.Bytes()) >> 20
	if c.op.Waits() {
		lostAfter += timing.NewsWait
	}
	silent := cl.Health.Down(c.target) || waited > maySayNothing && !cl.Health.HeardWithin(c.target, maySayNothing)
	if !silent && waited < lostAfter {
		if !cl.Health.HeardWithin(c.target, silentAfter/2) {
			cl.Health.Probe(c.target)
		}
		return
	}
	c.silent = c.target
	if route := cl.Directory.Lookup(c.position); route != nil && route.Leader == c.target {
		route.Leader = guid.ID{}
	}
	cl.try(c)
}

// retryNow makes the calls that match try again at the next Flush.
func (cl *Client) retryNow(match func(*call) bool) {
	for _, c := range cl.active {
		if match(c) {
			c.pause(0)
			cl.hurry = true
		}
	}
}

// Learned says that an arc has a new descriptor.
func (cl *Client) Learned(a wire.Arc) {
	cl.retryNow(func(c *call) bool { return c.awaited == 0 && a.Contains(c.position) })
}

// PeerDown says that a peer will not answer.
func (cl *Client) PeerDown(id guid.ID) {
	cl.retryNow(func(c *call) bool { return c.awaited != 0 && c.target == id })
}

// LeaderIs passes on what a replica on this peer has seen.
func (cl *Client) LeaderIs(a wire.Arc, leader guid.ID) {
	if route := cl.Directory.Get(a); route != nil {
		route.Leader = leader
	}
	cl.retryNow(func(c *call) bool {
		return a.Contains(c.position) && (c.awaited == 0 || c.target != leader && c.target != cl.self)
	})
}
