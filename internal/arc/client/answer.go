package client

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
)

// quickTries follow each other at once. Later ones wait longer and longer.
const quickTries = 4

// Receive handles the answer to an attempt.
func (cl *Client) Receive(a *wire.Answer) {
	c := cl.byAttempt[a.Attempt]
	if c == nil || a.Session != cl.session {
		return
	}
	delete(cl.byAttempt, a.Attempt)
	c.unanswered = slices.DeleteFunc(c.unanswered, func(attempt uint64) bool { return attempt == a.Attempt })
	awaited := a.Attempt == c.awaited
	if a.Descriptor != nil {
		cl.Host.Learn(a.Descriptor)
	}
	c.blocked = a.Result.Status == wire.Blocked
	if c.blocked {
		// The leader has kept it for a while, so there is no need to pause.
		if awaited {
			cl.try(c)
		}
		return
	}
	switch a.Verdict {
	case wire.Decided:
		cl.leaderAnswered(c, a, awaited)
		result := a.Result
		result.Arc = a.Arc
		cl.finish(c, result)
	case wire.TooOld:
		cl.leaderAnswered(c, a, awaited)
		cl.tooOld(c, a, awaited)
	case wire.Declined:
		// A refusal speaks only for its own attempt.
		if awaited && !c.mayHaveHappened() {
			cl.finish(c, a.Result)
		} else if awaited {
			cl.redirected(c, a)
		}
	default:
		// A verdict of a later release is taken for the worst.
		c.unclear = c.unclear || a.Verdict != wire.Elsewhere
		if awaited {
			cl.redirected(c, a)
		}
	}
}

func (cl *Client) leaderAnswered(c *call, a *wire.Answer, awaited bool) {
	route := cl.Directory.Get(a.Arc)
	if route == nil {
		return
	}
	route.Index = max(route.Index, a.Index)
	if awaited && !c.op.AnyReplica() {
		route.Leader = c.target
	}
}

// tooOld handles an arc that cannot tell whether it has made the write before. If no
// attempt can have made it, it starts afresh.
func (cl *Client) tooOld(c *call, a *wire.Answer, awaited bool) {
	switch {
	case c.unclear:
		cl.fail(c)
	case !c.mayHaveHappened():
		cl.counter++
		c.stamp.Seq, c.stamp.Since = cl.counter, a.Index
		cl.try(c)
	case awaited:
		// The answers to the other attempts may still settle it.
		c.pause(cl.Env.Now() + timing.Heartbeat)
	}
}

func (cl *Client) redirected(c *call, a *wire.Answer) {
	if route := cl.Directory.Lookup(c.position); route != nil {
		current := a.Descriptor != nil && !route.Descriptor.Newer(a.Descriptor)
		switch {
		case current && !a.Leader.IsZero():
			route.Leader = a.Leader
		case route.Leader == c.target:
			route.Leader = guid.ID{}
		}
		if current && a.Retired {
			c.noteRetired(a.Descriptor)
		}
	}
	if c.tries < quickTries {
		cl.try(c)
		return
	}
	c.pause(cl.Env.Now() + min(time.Duration(c.tries-quickTries+1)*timing.Tick/2, timing.Heartbeat))
}

func (c *call) noteRetired(d *wire.Descriptor) {
	for _, m := range d.Members {
		if m.Peer == c.target && c.mayVote(m) {
			c.retired = append(c.retired, m)
		}
	}
}
