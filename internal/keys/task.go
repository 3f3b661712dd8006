// Package keys is the one implementation of kv.Store, on top of the operations
// that arcs offer: big values, listing, watching, export, import and locks.
//
// The logic is written in blocking style as methods of Task, which knows the
// world only through a task.Runtime. Service runs tasks on goroutines and the real
// clock. Package simtask runs the same code deterministically, for tests.
package keys

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/internal/keys/task"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	// patience is how long a step that is safe to repeat is tried again. It is
	// just under what an operation itself waits, so an outage is waited out once.
	patience   = 9 * time.Second
	retryPause = 50 * time.Millisecond
	forever    = time.Hour
)

// Task is one thread of work on keys.
type Task struct {
	rt task.Runtime
	*shared
}

// Tasks returns the maker of one peer's tasks. They store values over inline bytes
// in chunks of that size; small chunks make big values cheap to simulate.
func Tasks(inline int) func(task.Runtime) Task {
	s := newShared(inline)
	return func(rt task.Runtime) Task { return Task{rt, s} }
}

// shared is what the tasks of one peer have in common.
type shared struct {
	// inline is the size of the largest value, or chunk, that one record holds.
	inline    int
	transfers allowance
	chunks    allowance
	watchers  allowance
	txns      transactions
	settling  claims
	watches
}

func newShared(inline int) *shared {
	return &shared{
		inline:    inline,
		transfers: allowance{limit: maxTransfers, what: "transfers of big values"},
		chunks:    allowance{limit: sharedWindow},
		watchers:  allowance{limit: maxWatches, what: "watches"},
	}
}

// allowance bounds how much of something is under way.
type allowance struct {
	used  atomic.Int64
	limit int64
	what  string
}

func (a *allowance) take(n int64) error {
	if !a.try(n) {
		return fmt.Errorf("%w: this peer serves too many %s; try again, or ask another peer", kv.ErrUnavailable, a.what)
	}
	return nil
}

func (a *allowance) try(n int64) bool {
	if a.used.Add(n) > a.limit {
		a.give(n)
		return false
	}
	return true
}

func (a *allowance) give(n int64) { a.used.Add(-n) }

func (t Task) spawn(f func(Task)) (stop func()) {
	return t.rt.Go(func(rt task.Runtime) { f(Task{rt, t.shared}) })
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
	op          wire.Op
	began, took time.Duration
	result      wire.Result
	ended       bool
}

func (t Task) start(op wire.Op) *call {
	c := &call{op: op, began: t.rt.Now()}
	t.rt.Start(op, func(r wire.Result) { c.result, c.ended, c.took = r, true, t.rt.Now()-c.began })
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
	return s == wire.Busy || s == wire.Blocked || s == wire.Unavailable || s == wire.Unknown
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
