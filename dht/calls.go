package dht

import (
	"sync"

	"github.com/kringle/kringle/internal/wire"
)

// maxCalls bounds the operations that wait for the loop.
const maxCalls = 1 << 16

// calls carries operations to the loop in batches, and sees that each ends
// exactly once, even if the peer stops. It allocates nothing per operation.
type calls struct {
	n     *Node
	start func()

	mu      sync.Mutex
	waiting []call
	closed  bool

	// The rest belongs to the loop.
	batch       []call
	slots, free []*slot
}

type call struct {
	op   wire.Op
	done func(wire.Result)
}

// slot is an operation under way, or is free if done is nil.
type slot struct {
	done   func(wire.Result)
	writes bool
	// end is what the arcs call. It is made once.
	end func(wire.Result)
}

func (c *calls) init(n *Node) { c.n, c.start = n, c.startBatch }

// do runs an operation. done must not block. It runs on the loop, or at once if
// the operation is refused.
func (n *Node) do(op wire.Op, done func(wire.Result)) {
	if !permits(n.Role(), &op) {
		done(wire.Result{Status: wire.Denied})
		return
	}
	c := &n.calls
	c.mu.Lock()
	closed, waiting := c.closed, len(c.waiting)
	if !closed && waiting < maxCalls {
		c.waiting = append(c.waiting, call{op, done})
	}
	c.mu.Unlock()
	switch {
	case closed:
		done(wire.Result{Status: wire.Unavailable})
	case waiting >= maxCalls:
		done(wire.Result{Status: wire.Busy})
	case waiting == 0:
		n.post(c.start)
	}
}

func (c *calls) startBatch() {
	c.mu.Lock()
	c.batch, c.waiting = c.waiting, c.batch[:0]
	c.mu.Unlock()
	for i := range c.batch {
		s, next := c.takeSlot(), &c.batch[i]
		s.done, s.writes = next.done, next.op.Writes()
		c.n.core.Arcs.Do(next.op, s.end)
	}
	clear(c.batch)
}

func (c *calls) takeSlot() *slot {
	if last := len(c.free) - 1; last >= 0 {
		s := c.free[last]
		c.free = c.free[:last]
		return s
	}
	s := new(slot)
	s.end = func(r wire.Result) {
		done := s.done
		s.done, c.free = nil, append(c.free, s)
		done(r)
	}
	c.slots = append(c.slots, s)
	return s
}

// abandon ends all operations, after the loop's last event.
func (c *calls) abandon() {
	c.mu.Lock()
	waiting := c.waiting
	c.waiting, c.closed = nil, true
	c.mu.Unlock()
	for _, w := range waiting {
		w.done(wire.Result{Status: wire.Unavailable})
	}
	for _, s := range c.slots {
		if s.done != nil && s.writes {
			s.end(wire.Result{Status: wire.Unknown})
		} else if s.done != nil {
			s.end(wire.Result{Status: wire.Unavailable})
		}
	}
}
