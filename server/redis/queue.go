package redis

import (
	"sync"

	"github.com/kringle/kringle/server/redis/resp"
)

// A connection is not read while its calls take more memory than this.
const (
	// memberBacklog is generous because many clients write a whole pipeline
	// before they read the first reply.
	memberBacklog   = 64 << 20
	strangerBacklog = 8 << 10
)

// queue is a connection's calls, in the order in which they came, and its memory.
type queue struct {
	mu sync.Mutex
	// room wakes the reader, and news the worker.
	room, news sync.Cond
	// calls has those that have not been taken to be written. Only the first can be under way.
	calls []*call
	// backlog is the part of held that goes when all replies are written.
	held, backlog int
	inputEnded    bool
	aborted       bool
	// messages has those that are not yet written, in order.
	messages []*message
}

// accept keeps a call until the reader would wait, so that a pipeline arrives whole.
func (c *conn) accept(k *call) {
	extra := callOverhead + k.reply.Size()
	k.resp3, k.cost, k.room = c.resp3, k.cost+c.in.cost+extra, c.in.room
	c.in.room = nil
	c.in.owed += extra
	if k.finished {
		k.room.Release()
	}
	c.accepted, c.acceptedCost = append(c.accepted, k), c.acceptedCost+k.cost
	if len(c.accepted) >= maxRun || c.acceptedCost >= min(maxRunBytes, c.maxBacklog()) {
		c.handOver()
	}
}

func (c *conn) maxBacklog() int {
	if c.member.Load() {
		return memberBacklog
	}
	return strangerBacklog
}

// handOver queues the accepted calls, and waits until there is room for more. It starts a
// lone operation itself, which saves waking the worker twice.
func (c *conn) handOver() {
	if len(c.accepted) == 0 {
		return
	}
	first := c.accepted[0]
	c.mu.Lock()
	direct := len(c.calls) == 0 && len(c.accepted) == 1 && first.format != nil && !c.aborted
	first.started = direct
	// Calls that wait behind others may be waiting for their client, and must keep no room
	// from other clients meanwhile. The backlog bounds them.
	for i := 0; len(c.calls) > 0 && i < len(c.accepted); i++ {
		c.accepted[i].room.Release()
	}
	c.hold(c.in.owed)
	c.backlog += c.acceptedCost
	c.calls = append(c.calls, c.accepted...)
	if !direct {
		c.news.Signal()
	}
	full := c.backlog >= c.maxBacklog()
	c.mu.Unlock()

	c.server.commands.Add(uint64(len(c.accepted)))
	clear(c.accepted)
	c.accepted, c.acceptedCost, c.in.owed = c.accepted[:0], 0, 0
	c.server.shed()
	if direct {
		c.start(first)
	}
	if full {
		c.await(func() bool { return c.backlog < c.maxBacklog() })
	}
}

// await makes the reader wait for a condition on the queue.
func (c *conn) await(holds func() bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.aborted && !holds() {
		c.room.Wait()
	}
}

// drain makes the reader wait until all earlier commands have taken effect.
func (c *conn) drain() {
	c.handOver()
	c.mu.Lock()
	var last *call
	for _, k := range c.calls {
		if !k.pushed {
			last = k
		}
	}
	c.mu.Unlock()
	c.await(func() bool { return last == nil || last.taken })
}

// push queues a reply that answers no command, and holds m unless that is nil. It never waits.
func (c *conn) push(r resp.Reply, m *message) {
	k := &call{reply: r, finished: true, pushed: true, shared: m != nil, cost: callOverhead + r.Size()}
	c.mu.Lock()
	behind := c.backlog > memberBacklog
	if !behind && !c.aborted {
		if k.shared {
			c.share(m)
		}
		c.calls, c.backlog = append(c.calls, k), c.backlog+k.cost
		c.hold(k.cost)
		c.news.Signal()
	}
	c.mu.Unlock()
	if behind {
		c.drop("it fell too far behind its channels; read messages faster")
	}
	c.server.shed()
}

// awaitCalls returns the calls once the first can be worked on, or none if there will be no more.
func (c *conn) awaitCalls() []*call {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.aborted {
		if len(c.calls) == 0 && c.inputEnded {
			break
		}
		if len(c.calls) > 0 && (c.calls[0].finished || !c.calls[0].started) {
			return c.calls
		}
		c.news.Wait()
	}
	return nil
}

// take moves the first n calls to the end of list.
func (c *conn) take(list []*call, n int) []*call {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, k := range c.calls[:n] {
		k.taken = true
	}
	list = append(list, c.calls[:n]...)
	clear(c.calls[:n])
	if n == len(c.calls) && cap(c.calls) <= maxRun {
		c.calls = c.calls[:0]
	} else {
		c.calls = c.calls[n:]
	}
	return list
}

// finish gives calls the replies that they have. It may run on the peer's event loop, so it never waits.
func (c *conn) finish(calls ...*call) {
	c.mu.Lock()
	for _, k := range calls {
		if !k.finished {
			size := k.reply.Size()
			k.finished, k.cost, c.backlog = true, k.cost+size, c.backlog+size
			c.hold(size)
		}
		k.room.Release()
	}
	c.news.Signal()
	c.mu.Unlock()
	c.server.shed()
}

// written gives back the memory of calls that have been answered, of which so many were messages.
func (c *conn) written(bytes, messages int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hold(-bytes)
	if !c.aborted {
		c.unshare(messages)
	}
	c.backlog -= bytes
	c.room.Signal()
}

func (c *conn) endInput() {
	c.handOver()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inputEnded = true
	c.news.Signal()
}

// abort ends the connection now, and reports whether it was still open. Commands that
// have not started never do.
func (c *conn) abort() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	open := !c.aborted
	c.hold(-c.held)
	c.unshare(len(c.messages))
	c.aborted = true
	c.cancel()
	c.room.Signal()
	c.news.Signal()
	return open
}

// drop ends the connection at a limit.
func (c *conn) drop(reason string) {
	if c.abort() {
		c.server.logDrop(c.socket, reason)
	}
}
