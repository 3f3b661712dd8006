package keys

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
)

// Scheduler runs tasks as coroutines of one process. Only one runs at a time, in
// an order that the process's events decide, so a seed replays them exactly.
type Scheduler struct {
	env    proc.Env
	do     DoFunc
	shared *shared
	tasks  []*coroutine
	closed bool
}

// NewScheduler returns a Scheduler that stores values over inline bytes in
// chunks of that size. Small chunks make big values cheap to simulate.
func NewScheduler(env proc.Env, do DoFunc, inline int) *Scheduler {
	return &Scheduler{env: env, do: do, shared: newShared(inline)}
}

// Go runs f as a task, from the process's next event on.
func (s *Scheduler) Go(f func(Task)) (stop func()) {
	if s.closed {
		return func() {}
	}
	c := &coroutine{Scheduler: s}
	c.resume, c.unwind = iter.Pull(func(yield func(struct{}) bool) {
		c.yield = yield
		f(Task{c, s.shared})
	})
	s.tasks = append(s.tasks, c)
	c.wakeIn(0)
	return func() {
		c.stopped = true
		c.wakeIn(0)
	}
}

// Close unwinds all tasks, as when the process has crashed. Their waits fail,
// and they start nothing more.
func (s *Scheduler) Close() {
	s.closed = true
	for _, c := range s.tasks {
		c.unwind()
	}
	s.tasks = nil
}

// coroutine is the Runtime of one of a Scheduler's tasks.
type coroutine struct {
	*Scheduler
	resume  func() (struct{}, bool)
	unwind  func()
	yield   func(struct{}) bool
	alarm   proc.Timer
	stopped bool
}

func (c *coroutine) wakeIn(d time.Duration) {
	if c.alarm != nil {
		c.alarm.Stop()
	}
	c.alarm = c.env.After(d, func() {
		if _, alive := c.resume(); !alive {
			c.tasks = slices.DeleteFunc(c.tasks, func(other *coroutine) bool { return other == c })
		}
	})
}

func (c *coroutine) Start(op wire.Op, done func(wire.Result)) {
	if c.stopped || c.closed {
		return
	}
	c.do(op, func(r wire.Result) {
		done(r)
		c.wakeIn(0)
	})
}

func (c *coroutine) Wait(limit time.Duration) error {
	if !c.stopped && !c.closed {
		c.wakeIn(limit)
		c.yield(struct{}{})
	}
	if c.stopped || c.closed {
		return context.Canceled
	}
	return nil
}

func (c *coroutine) Go(f func(Runtime)) (stop func()) {
	return c.Scheduler.Go(func(t Task) { f(t.rt) })
}

func (c *coroutine) Now() time.Duration { return c.env.Now() }

func (c *coroutine) Clock() time.Time { return c.env.Clock() }

func (c *coroutine) Random() uint64 { return c.env.Rand().Uint64() }
