package client

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/directory"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
)

// No attempt starts after giveUpAfter, or after hopelessAfter if the arc has no live
// majority. One that is under way has until deadline to make its outcome known.
const (
	hopelessAfter = 2500 * time.Millisecond
	giveUpAfter   = 8 * time.Second
	deadline      = 10 * time.Second
)

// call is one operation, through all its attempts.
type call struct {
	op       wire.Op
	position uint64
	done     func(wire.Result)
	began    time.Duration
	place    int // in Client.active
	bytes    int
	stamp    wire.Stamp

	// awaited is the attempt that the call waits for, or 0 between two.
	awaited   uint64
	target    guid.ID
	sent, due time.Duration
	tries     int
	// unanswered holds the attempts that nobody has answered. Most calls have only one.
	unanswered   []uint64
	firstAttempt [1]uint64
	// unclear says that a leader had proposed the write when it lost the lead.
	unclear bool
	// blocked says that the last answer was that a transaction has the key.
	blocked bool
	// silent is a peer that let an attempt time out.
	silent guid.ID
	// retired holds the members that are known to have lost their vote.
	retired []wire.Member
}

// mayHaveHappened reports that "not done" would be a guess.
func (c *call) mayHaveHappened() bool { return c.op.Writes() && (c.unclear || len(c.unanswered) > 0) }

func (c *call) mayVote(m wire.Member) bool { return !slices.Contains(c.retired, m) }

// pause makes the next attempt wait.
func (c *call) pause(until time.Duration) { c.awaited, c.due = 0, until }

// try makes the next attempt.
func (cl *Client) try(c *call) {
	now, route := cl.Env.Now(), cl.Directory.Lookup(c.position)
	c.tries++
	age := now - c.began
	if age > giveUpAfter || age > hopelessAfter && route != nil && cl.hopeless(c, route.Descriptor) {
		cl.fail(c)
		return
	}
	switch {
	case route == nil && c.tries == 1:
		cl.Directory.Find(c.position)
	case route == nil || c.tries > 3:
		cl.Directory.Search(c.position)
	}
	local := cl.Host.Replica(c.position)
	c.target = cl.aim(c, route, local)
	if c.target.IsZero() {
		c.pause(now + timing.Heartbeat)
		return
	}
	cl.counter++
	if c.stamp.Seq == 0 {
		// With an old index, a write that met a dead leader could not be repeated.
		if d := local.Descriptor; d != nil && d.Arc == route.Descriptor.Arc && d.Generation == route.Descriptor.Generation {
			route.Index = max(route.Index, local.Applied)
		}
		c.stamp.Seq, c.stamp.Since = cl.counter, route.Index
	}
	c.awaited, c.sent, c.due = cl.counter, now, now+silentAfter/2
	c.unanswered = append(c.unanswered, c.awaited)
	cl.byAttempt[c.awaited] = c
	m := &wire.Request{
		Stamp: c.stamp, Attempt: c.awaited, Epoch: route.Descriptor.Epoch.Index, Doubt: !c.silent.IsZero(),
		Op: c.op, Needs: machine.Needs(&c.op), Waited: age,
	}
	if c.target == cl.self {
		cl.Host.Serve(m, c.position)
		return
	}
	cl.Health.Track(c.target)
	cl.Env.Send(c.target, m)
	cl.Host.AwaitLeader(c.position)
}

// aim picks the peer to ask: the supposed leader, or else each live voter in turn. It
// returns zero if there is none.
func (cl *Client) aim(c *call, route *directory.Route, local Replica) guid.ID {
	switch {
	case route == nil:
		return guid.ID{}
	case !c.op.Peer.IsZero():
		return c.op.Peer
	case c.tries == 1 && (local.Leads || local.Readable && c.op.AnyReplica()):
		return cl.self
	case !route.Leader.IsZero() && !cl.Health.Down(route.Leader):
		return route.Leader
	}
	voters := route.Descriptor.Peers()
	if c.tries > 2 {
		for _, id := range voters {
			cl.Health.Probe(id)
		}
	}
	live := slices.DeleteFunc(voters, cl.Health.Down)
	if len(live) > 1 {
		// A write to a silent peer would leave its outcome unknown.
		live = slices.DeleteFunc(live, func(id guid.ID) bool { return id == c.silent })
	}
	if len(live) == 0 {
		return guid.ID{}
	}
	slices.SortFunc(live, cl.self.Nearer)
	return live[(c.tries-1)/2%len(live)]
}

func (cl *Client) hopeless(c *call, d *wire.Descriptor) bool {
	if c.op.AnyReplica() {
		return !slices.ContainsFunc(d.Members, cl.Health.Up)
	}
	return !d.Members.Majority(func(m wire.Member) bool { return cl.Health.Up(m) && c.mayVote(m) })
}

func (cl *Client) fail(c *call) {
	result := wire.Result{Status: wire.Unavailable}
	if c.blocked {
		result.Status = wire.Blocked
	}
	if route := cl.Directory.Lookup(c.position); route != nil {
		result.Missing = cl.Health.Missing(route.Descriptor)
		if !route.Descriptor.Members.Majority(c.mayVote) {
			result.Status = wire.NoVoters
		}
	}
	if c.mayHaveHappened() {
		result.Status = wire.Unknown
	}
	cl.finish(c, result)
}
