package arc

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	// No attempt starts after giveUpAfter, or after hopelessAfter if the arc has no
	// live majority. One that is under way has until deadline to make its outcome known.
	hopelessAfter = 2500 * time.Millisecond
	giveUpAfter   = 8 * time.Second
	deadline      = 10 * time.Second

	// patience is how long a peer may be silent before another is tried.
	patience = parkFor + heartbeat

	// maxSlots writes may be in flight. It is well below what an arc remembers.
	maxSlots       = 512
	maxActive      = 1 << 14
	maxActiveBytes = 16 << 20
	smallBytes     = 1 << 10 // such calls never wait for large ones
	maxQueuedBytes = 64 << 20
)

// call is one of this peer's own operations.
type call struct {
	op    wire.Op
	pos   uint64
	done  func(wire.Result)
	began time.Duration
	place int // in client.active, or -1
	bytes int // of its value, or a guess at its answer's
	stamp wire.Stamp

	// attempt is the one that is awaited, or 0 between two.
	attempt   uint64
	target    guid.ID
	sent, due time.Duration
	tries     int
	// open holds the attempts that nobody has answered.
	open    []uint64
	openBuf [1]uint64
	unclear bool
	// silent is a peer that let an attempt time out.
	silent guid.ID
}

// mayHaveHappened reports that "not done" would be a guess.
func (c *call) mayHaveHappened() bool { return c.op.Writes() && (c.unclear || len(c.open) > 0) }

// client carries this peer's operations to the leaders, each exactly once.
type client struct {
	h                *Host
	session, counter uint64
	freeSlots        []uint16

	fresh                    []*call
	queue                    []*call // waiting for a slot or for room
	active                   []*call
	queuedBytes, activeBytes int
	// answerBytes is the usual size of a value that is read. Many large answers
	// at once would overflow a link.
	answerBytes int
	byAttempt   map[uint64]*call
	inbox       []*wire.Answer // from this peer's own replicas
	hurry       bool           // some call is due before the next tick
}

func (cl *client) init(h *Host) {
	cl.h, cl.session, cl.byAttempt = h, h.env.Rand().Uint64()|1, map[uint64]*call{}
	for slot := range uint16(maxSlots) {
		cl.freeSlots = append(cl.freeSlots, maxSlots-1-slot)
	}
}

// Do makes an operation on whichever peer leads its arc. It calls done within ten
// seconds, and never before it returns.
func (h *Host) Do(op wire.Op, done func(wire.Result)) {
	h.client.fresh = append(h.client.fresh, &call{op: op, done: done, place: -1})
}

func (cl *client) idle() bool { return len(cl.fresh) == 0 && len(cl.inbox) == 0 && !cl.hurry }

func (cl *client) flush() {
	for i := 0; i < len(cl.inbox); i++ {
		cl.answered(cl.inbox[i])
	}
	clear(cl.inbox)
	cl.inbox = cl.inbox[:0]
	if cl.hurry {
		cl.hurry = false
		cl.tick()
	}
	for len(cl.queue) > 0 && cl.admit(cl.queue[0]) {
		cl.queuedBytes -= opBytes(&cl.queue[0].op)
		cl.queue[0] = nil
		cl.queue = cl.queue[1:]
	}
	if len(cl.fresh) == 0 {
		return
	}
	now := cl.h.env.Now()
	for i := 0; i < len(cl.fresh); i++ {
		c := cl.fresh[i]
		c.began, c.pos = now, c.op.Position()
		switch status := check(&c.op); {
		case status != wire.OK:
			c.done(wire.Result{Status: status})
		case cl.admit(c): // only if it is of a kind that those in the queue do not wait for
		case cl.queuedBytes > maxQueuedBytes:
			c.done(wire.Result{Status: wire.Busy})
		default:
			cl.queue, cl.queuedBytes = append(cl.queue, c), cl.queuedBytes+opBytes(&c.op)
		}
	}
	clear(cl.fresh)
	cl.fresh = cl.fresh[:0]
	cl.h.wake()
}

func (cl *client) admit(c *call) bool {
	if c.bytes = len(c.op.Value); c.op.Kind == kv.Get {
		c.bytes = cl.answerBytes
	}
	if len(cl.active) >= maxActive || c.op.Writes() && len(cl.freeSlots) == 0 || c.bytes > smallBytes && cl.activeBytes >= maxActiveBytes {
		return false
	}
	if c.stamp.Session = cl.session; c.op.Writes() {
		n := len(cl.freeSlots) - 1
		c.stamp.Slot, cl.freeSlots = cl.freeSlots[n], cl.freeSlots[:n]
	}
	c.place, c.open = len(cl.active), c.openBuf[:0]
	cl.active, cl.activeBytes = append(cl.active, c), cl.activeBytes+c.bytes
	cl.try(c, cl.h.env.Now())
	return true
}

func (cl *client) finish(c *call, result wire.Result) {
	for _, attempt := range c.open {
		delete(cl.byAttempt, attempt)
	}
	if c.op.Writes() {
		cl.freeSlots = append(cl.freeSlots, c.stamp.Slot)
	}
	n := len(cl.active) - 1
	cl.active[c.place], cl.active[n].place = cl.active[n], c.place
	cl.active[n], c.place = nil, -1
	cl.active, cl.activeBytes = cl.active[:n], cl.activeBytes-c.bytes
	if c.op.Kind == kv.Get {
		cl.answerBytes += (len(result.Value) - cl.answerBytes) / 4
	}
	c.done(result)
}

func (cl *client) fail(c *call) {
	result := wire.Result{Status: wire.Unavailable}
	if c.mayHaveHappened() {
		result.Status = wire.Unknown
	}
	if route := cl.h.directory.lookup(c.pos); route != nil {
		result.Missing = cl.h.missing(route.desc)
	}
	cl.finish(c, result)
}

// try makes the next attempt.
func (cl *client) try(c *call, now time.Duration) {
	h := cl.h
	route := h.directory.lookup(c.pos)
	c.attempt = 0
	c.tries++
	if age := now - c.began; age > giveUpAfter || age > hopelessAfter && route != nil && cl.hopeless(c, route.desc) {
		cl.fail(c)
		return
	}
	if route == nil || c.tries > 3 {
		h.find(c.pos, c.tries > 1)
	}
	if route == nil || !cl.aim(c, route) {
		c.due = now + heartbeat
		return
	}
	cl.counter++
	held := h.holder(c.pos)
	if c.stamp.Seq == 0 {
		// With an old index, a write that met a dead leader could not be repeated.
		if held != nil && held.arc() == route.desc.Arc && held.desc.Generation == route.desc.Generation {
			route.index = max(route.index, held.applied.Index)
		}
		c.stamp.Seq, c.stamp.Since = cl.counter, route.index
	}
	c.attempt, c.sent, c.due = cl.counter, now, now+patience/2
	c.open, cl.byAttempt[c.attempt] = append(c.open, c.attempt), c
	m := wire.Request{Stamp: c.stamp, Attempt: c.attempt, Epoch: route.desc.Epoch.Index, Doubt: !c.silent.IsZero(), Op: c.op}
	if c.target == h.self {
		// One allocation holds the request and its message.
		both := &struct {
			request
			m wire.Request
		}{request{from: h.self, pos: c.pos}, m}
		both.Request = &both.m
		h.serve(&both.request, wire.OK)
		return
	}
	h.peers.get(c.target).used = now
	h.env.Send(c.target, new(m))
	if held != nil {
		held.want()
	}
}

func (cl *client) hopeless(c *call, d *wire.Descriptor) bool {
	if c.op.Stale {
		return !slices.ContainsFunc(d.Members, cl.h.up)
	}
	return !d.Members.Majority(cl.h.up)
}

// aim picks the peer to ask: the supposed leader, or else each live voter in turn.
func (cl *client) aim(c *call, route *route) bool {
	h := cl.h
	r := h.holder(c.pos)
	if r != nil && (r.lead != nil && c.tries == 1 || c.op.Stale && !c.op.Writes() && !r.blank() && c.tries == 1) {
		c.target = h.self
		return true
	}
	if c.target = route.leader; !c.target.IsZero() && !h.peers.down(c.target) {
		return true
	}
	var live []guid.ID
	for _, id := range route.desc.Peers() {
		if c.tries > 2 {
			h.peers.probe(id)
		}
		if !h.peers.down(id) {
			live = append(live, id)
		}
	}
	if len(live) > 1 {
		// A write to a silent peer would leave its outcome unknown.
		live = slices.DeleteFunc(live, func(id guid.ID) bool { return id == c.silent })
	}
	if len(live) == 0 {
		return false
	}
	slices.SortFunc(live, h.self.Nearer)
	c.target = live[(c.tries-1)/2%len(live)]
	return true
}

func (cl *client) answered(a *wire.Answer) {
	h := cl.h
	c := cl.byAttempt[a.Attempt]
	if c == nil || a.Session != cl.session {
		return
	}
	delete(cl.byAttempt, a.Attempt)
	c.open = slices.DeleteFunc(c.open, func(attempt uint64) bool { return attempt == a.Attempt })
	awaited := a.Attempt == c.attempt
	if a.Descriptor != nil {
		h.learn(a.Descriptor)
	}
	if route := h.directory.routes[a.Arc]; route != nil && (a.Verdict == wire.Decided || a.Verdict == wire.TooOld) {
		if route.index = max(route.index, a.Index); awaited && !c.op.Stale {
			route.leader = c.target
		}
	}
	switch {
	case a.Verdict == wire.Decided, a.Verdict == wire.Declined && awaited && !c.mayHaveHappened():
		cl.finish(c, a.Result)
		return
	case a.Verdict == wire.TooOld && c.unclear:
		cl.fail(c)
		return
	case a.Verdict == wire.TooOld && c.mayHaveHappened():
		// The answers to the other attempts may still settle it.
		if awaited {
			c.attempt, c.due = 0, h.env.Now()+heartbeat
		}
		return
	case a.Verdict == wire.TooOld:
		cl.counter++
		c.stamp.Seq, c.stamp.Since = cl.counter, a.Index
		awaited = true
	case a.Verdict == wire.Unclear:
		c.unclear = true
	}
	if !awaited {
		return
	}
	now := h.env.Now()
	if route := h.directory.lookup(c.pos); route != nil && a.Descriptor != nil && !route.desc.Newer(a.Descriptor) && !a.Leader.IsZero() {
		route.leader = a.Leader
	} else if route != nil && a.Verdict != wire.TooOld && route.leader == c.target {
		route.leader = guid.ID{}
	}
	if c.tries < 4 || a.Verdict == wire.TooOld {
		cl.try(c, now)
	} else {
		c.attempt, c.due = 0, now+min(time.Duration(c.tries-3)*tick/2, heartbeat)
	}
}

func (cl *client) tick() {
	h, now := cl.h, cl.h.env.Now()
	for len(cl.queue) > 0 && now-cl.queue[0].began > giveUpAfter/2 {
		c := cl.queue[0]
		cl.queue, cl.queuedBytes = cl.queue[1:], cl.queuedBytes-opBytes(&c.op)
		c.done(wire.Result{Status: wire.Busy})
	}
	// Backwards, because a call that ends gives its place to the last.
	for i := len(cl.active) - 1; i >= 0; i-- {
		switch c := cl.active[i]; {
		case now < c.due:
		case now-c.began > deadline-2*tick:
			cl.fail(c)
		case c.attempt == 0:
			cl.try(c, now)
		case c.target != h.self:
			cl.checkAttempt(c, now)
		}
	}
	if len(cl.active) > 0 {
		h.wake()
	}
}

// checkAttempt waits on for a peer that is only busy, since a repeat would add to
// its load, and turns from one that is silent.
func (cl *client) checkAttempt(c *call, now time.Duration) {
	h := cl.h
	quiet := patience + 4*h.ring.RTT(c.target) + time.Duration(cl.activeBytes>>20)*heartbeat
	lost := 3*quiet + time.Duration(len(c.open)-1)*time.Second
	if c.op.Kind == wire.Poll && c.op.Version != 0 {
		lost += pollFor
	}
	waited := now - c.sent
	silent := h.peers.down(c.target) || waited > quiet && !h.peers.heardWithin(c.target, quiet)
	if !silent && waited < lost {
		if !h.peers.heardWithin(c.target, patience/2) {
			h.peers.probe(c.target)
		}
		return
	}
	c.silent = c.target
	if route := h.directory.lookup(c.pos); route != nil && route.leader == c.target {
		route.leader = guid.ID{}
	}
	cl.try(c, now)
}

// expedite makes the calls that match try again at the next Flush.
func (cl *client) expedite(match func(*call) bool) {
	for _, c := range cl.active {
		if match(c) {
			c.attempt, c.due, cl.hurry = 0, 0, true
		}
	}
}

func (cl *client) learned(a wire.Arc) {
	cl.expedite(func(c *call) bool { return c.attempt == 0 && a.Contains(c.pos) })
}

func (cl *client) peerDown(id guid.ID) {
	cl.expedite(func(c *call) bool { return c.attempt != 0 && c.target == id })
}

// leaderIs passes on what a replica here has seen.
func (cl *client) leaderIs(a wire.Arc, leader guid.ID) {
	if route := cl.h.directory.routes[a]; route != nil {
		route.leader = leader
	}
	cl.expedite(func(c *call) bool {
		return a.Contains(c.pos) && (c.attempt == 0 || c.target != leader && c.target != cl.h.self)
	})
}
