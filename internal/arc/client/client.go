// Package client carries a peer's own operations to the leaders of their arcs. It
// retries through moves and failovers, and stamps each write so that it is made at most
// once. It tells "not done" from "outcome unknown".
package client

import (
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/directory"
	"github.com/kringle/kringle/internal/arc/health"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
)

const (
	// maxSlots writes may be in flight. It is well below what an arc remembers.
	maxSlots = 640
	// Writes that wait for a transaction keep their slots, so some are kept for its next steps.
	reservedSlots  = 128
	maxActive      = 1 << 14
	maxActiveBytes = 16 << 20
	// Calls of up to smallBytes never wait for large ones.
	smallBytes     = 1 << 10
	maxQueuedBytes = 64 << 20
	// queueFor is how long a call may wait for a slot or for room.
	queueFor = giveUpAfter / 2
)

// Replica is what a client may know of a replica on its own peer.
type Replica struct {
	// Descriptor is nil if there is none.
	Descriptor *wire.Descriptor
	Applied    uint64
	Leads      bool
	// Readable says that the peer has some copy, be it an old one.
	Readable bool
}

// Host is the client's own peer.
type Host interface {
	Replica(position uint64) Replica
	// Serve takes on a request. Its answer comes through Deliver.
	Serve(m *wire.Request, position uint64)
	// AwaitLeader makes the replica at a position, if any, mind a silent leader.
	AwaitLeader(position uint64)
	RTT(peer guid.ID) time.Duration
	// Learn takes in a descriptor that an answer has brought.
	Learn(d *wire.Descriptor)
}

// Config holds a client's neighbours.
type Config struct {
	Env       proc.Env
	Ticker    *timing.Ticker
	Directory *directory.Directory
	Health    *health.Monitor
	Host      Host
	// Supports is the highest level of operation that this peer makes.
	Supports wire.Level
}

// Client is one run of one peer.
type Client struct {
	Config
	self guid.ID
	// session names this run, and counter numbers both its writes and its attempts.
	session, counter uint64
	freeSlots        []uint16

	fresh []*call // not yet seen by Flush
	// These wait for a slot or for room. Other calls may be waiting for the urgent ones.
	urgent, queue            []*call
	active                   []*call
	queuedBytes, activeBytes int
	// answerBytes is the usual size of a value that is read. Many large answers at once
	// would overflow a link.
	answerBytes int

	byAttempt map[uint64]*call
	inbox     []*wire.Answer // from this peer's own replicas
	// hurry says that some call is due before the next tick.
	hurry bool
}

// New returns a client with a new session.
func New(config Config) *Client {
	cl := &Client{Config: config, self: config.Env.Self(), session: config.Env.Rand().Uint64() | 1, byAttempt: map[uint64]*call{}}
	// Low slots are used first, so that an arc remembers few of them.
	for slot := range uint16(maxSlots) {
		cl.freeSlots = append(cl.freeSlots, maxSlots-1-slot)
	}
	return cl
}

// Do starts an operation at the next Flush. It calls done within ten seconds.
func (cl *Client) Do(op wire.Op, done func(wire.Result)) {
	cl.fresh = append(cl.fresh, &call{op: op, done: done})
}

// Deliver queues an answer from this peer's own replica, so that no callback runs inside one.
func (cl *Client) Deliver(a *wire.Answer) { cl.inbox = append(cl.inbox, a) }

// Idle reports that Flush has nothing to do.
func (cl *Client) Idle() bool { return len(cl.fresh) == 0 && len(cl.inbox) == 0 && !cl.hurry }

// Flush handles the answers and starts the calls that have gathered.
func (cl *Client) Flush() {
	// Both lists may grow meanwhile.
	for i := 0; i < len(cl.inbox); i++ {
		cl.Receive(cl.inbox[i])
	}
	clear(cl.inbox)
	cl.inbox = cl.inbox[:0]
	if cl.hurry {
		cl.hurry = false
		cl.Tick()
	}
	for _, queue := range cl.queues() {
		for len(*queue) > 0 && cl.hasRoomFor((*queue)[0]) {
			cl.start(cl.dequeue(queue))
		}
	}
	if len(cl.fresh) == 0 {
		return
	}
	now := cl.Env.Now()
	for i := 0; i < len(cl.fresh); i++ {
		cl.admit(cl.fresh[i], now)
	}
	clear(cl.fresh)
	cl.fresh = cl.fresh[:0]
	cl.Ticker.Wake()
}

func (cl *Client) admit(c *call, now time.Duration) {
	c.began, c.position = now, c.op.Position()
	switch {
	case !machine.Valid(&c.op):
		c.done(wire.Result{Status: wire.Invalid})
	case machine.Needs(&c.op) > cl.Supports:
		c.done(wire.Result{Status: wire.TooNew, Blocker: cl.self})
	case cl.hasRoomFor(c):
		// It passes the queue only if it needs nothing that the first there waits for.
		cl.start(c)
	case cl.queuedBytes > maxQueuedBytes:
		c.done(wire.Result{Status: wire.Busy})
	case c.op.Unblocks():
		cl.urgent = append(cl.urgent, c)
		cl.queuedBytes += c.op.Bytes()
	default:
		cl.queue = append(cl.queue, c)
		cl.queuedBytes += c.op.Bytes()
	}
}

func (cl *Client) queues() [2]*[]*call { return [2]*[]*call{&cl.urgent, &cl.queue} }

func (cl *Client) dequeue(queue *[]*call) *call {
	c := (*queue)[0]
	(*queue)[0] = nil
	*queue = (*queue)[1:]
	cl.queuedBytes -= c.op.Bytes()
	return c
}

// bytes returns the size of a call's request, or a guess at its answer's.
func (cl *Client) bytes(c *call) int {
	if c.op.ReturnsValue() {
		return cl.answerBytes
	}
	return c.op.Bytes()
}

func (cl *Client) hasRoomFor(c *call) bool {
	if c.op.Unblocks() {
		return len(cl.freeSlots) > 0
	}
	hasSlot := !c.op.Writes() || len(cl.freeSlots) > reservedSlots
	fits := cl.bytes(c) <= smallBytes || cl.activeBytes < maxActiveBytes
	return len(cl.active) < maxActive && hasSlot && fits
}

func (cl *Client) start(c *call) {
	c.stamp.Session = cl.session
	if c.op.Writes() {
		last := len(cl.freeSlots) - 1
		c.stamp.Slot = cl.freeSlots[last]
		cl.freeSlots = cl.freeSlots[:last]
	}
	c.place, c.bytes, c.unanswered = len(cl.active), cl.bytes(c), c.firstAttempt[:0]
	cl.active = append(cl.active, c)
	cl.activeBytes += c.bytes
	cl.try(c)
}

func (cl *Client) finish(c *call, result wire.Result) {
	for _, attempt := range c.unanswered {
		delete(cl.byAttempt, attempt)
	}
	if c.op.Writes() {
		cl.freeSlots = append(cl.freeSlots, c.stamp.Slot)
	}
	last := len(cl.active) - 1
	cl.active[last].place = c.place
	cl.active[c.place] = cl.active[last]
	cl.active[last] = nil
	cl.active = cl.active[:last]
	cl.activeBytes -= c.bytes
	if c.op.ReturnsValue() {
		cl.answerBytes += (len(result.Value) - cl.answerBytes) / 4
	}
	c.done(result)
}
