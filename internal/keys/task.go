// Package keys is the one implementation of kv.Store, on top of the operations
// that arcs offer: big values, listing, watching, export, import and locks.
//
// The logic is written in blocking style as methods of Task, which knows the
// world only through a Runtime. Service runs tasks on goroutines and the real
// clock. Scheduler runs the same code deterministically, for the simulator.
package keys

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// DoFunc starts an operation on the ring, and later calls done once.
type DoFunc func(op wire.Op, done func(wire.Result))

// Runtime is all that one task may do.
type Runtime interface {
	// Start begins op. Its done runs only while the task is in Wait.
	Start(op wire.Op, done func(wire.Result))
	// Wait returns once a done has run or limit has passed, or sooner. It fails
	// if the task is to stop.
	Wait(limit time.Duration) error
	// Go starts a task that may outlive this one.
	Go(f func(Runtime)) (stop func())
	// Now is a monotonic time, and Clock the wall clock.
	Now() time.Duration
	Clock() time.Time
	// Random returns bits that no other peer draws too.
	Random() uint64
}

const (
	// patience is how long a step that is safe to repeat is tried again. It is
	// just under what an operation itself waits, so an outage is waited out once.
	patience   = 9 * time.Second
	retryPause = 50 * time.Millisecond
	forever    = time.Hour
)

// Task is one thread of work on keys.
type Task struct {
	rt Runtime
	*shared
}

// shared is what the tasks of one peer have in common.
type shared struct {
	// inline is the size of the largest value, or chunk, that one record holds.
	inline    int
	transfers allowance
	polls     allowance
}

func newShared(inline int) *shared {
	return &shared{
		inline:    inline,
		transfers: allowance{limit: maxTransfers, what: "transfers of big values"},
		polls:     allowance{limit: maxPolls, what: "watches"},
	}
}

// allowance bounds how much of something is under way.
type allowance struct {
	used  atomic.Int64
	limit int64
	what  string
}

func (a *allowance) take(n int64) error {
	if a.used.Add(n) > a.limit {
		a.give(n)
		return fmt.Errorf("%w: this peer serves too many %s; try again, or ask another peer", kv.ErrUnavailable, a.what)
	}
	return nil
}

func (a *allowance) give(n int64) { a.used.Add(-n) }

func (t Task) spawn(f func(Task)) (stop func()) {
	return t.rt.Go(func(rt Runtime) { f(Task{rt, t.shared}) })
}

// Now is a monotonic time.
func (t Task) Now() time.Duration { return t.rt.Now() }

// Sleep lets d pass. It fails if the task is to stop.
func (t Task) Sleep(d time.Duration) error {
	for end := t.rt.Now() + d; t.rt.Now() < end; {
		if err := t.rt.Wait(end - t.rt.Now()); err != nil {
			return err
		}
	}
	return nil
}

// call is an operation under way.
type call struct {
	op     wire.Op
	began  time.Duration
	result wire.Result
	ended  bool
}

func (t Task) start(op wire.Op) *call {
	c := &call{op: op, began: t.rt.Now()}
	t.rt.Start(op, func(r wire.Result) { c.result, c.ended = r, true })
	return c
}

// wait returns the outcome of c, with an error unless that is OK.
func (t Task) wait(c *call) (wire.Result, error) {
	for !c.ended {
		if err := t.rt.Wait(forever); err != nil && !c.ended {
			return wire.Result{}, interrupted(c.op.Writes(), err)
		}
	}
	return c.result, failureOf(c.op.Key, &c.result)
}

// insist is wait for an operation that is safe to repeat.
func (t Task) insist(c *call) (wire.Result, error) {
	for end := c.began + patience; ; c = t.start(c.op) {
		r, err := t.wait(c)
		if !passing(r.Status) || t.rt.Now() >= end || t.Sleep(retryPause) != nil {
			return r, err
		}
	}
}

// passing reports whether another try may end differently.
func passing(s wire.Status) bool {
	return s == wire.Busy || s == wire.Unavailable || s == wire.Unknown
}

func (t Task) once(op wire.Op) (wire.Result, error) { return t.wait(t.start(op)) }

func (t Task) repeat(op wire.Op) (wire.Result, error) { return t.insist(t.start(op)) }

// pipeline holds calls that are awaited in the order of their starts.
type pipeline []*call

func (p *pipeline) push(c *call) { *p = append(*p, c) }

func (p *pipeline) pop() *call {
	c := (*p)[0]
	(*p)[0], *p = nil, (*p)[1:]
	return c
}

// drain awaits calls that are safe to repeat, until at most left are under way.
func (t Task) drain(calls *pipeline, left int) error {
	for len(*calls) > left {
		if _, err := t.insist(calls.pop()); err != nil {
			return err
		}
	}
	return nil
}
