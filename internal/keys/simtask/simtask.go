// Package simtask runs the tasks of package keys in the simulator.
package simtask

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/kringle/kringle/internal/keys/task"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
)

// Scheduler runs tasks as coroutines of one process. Only one runs at a time, in
// an order that the process's events decide, so a seed replays them exactly.
type Scheduler[T any] struct {
	scheduler
	wrap func(task.Runtime) T
}

type scheduler struct {
	env    proc.Env
	do     task.DoFunc
	tasks  []*coroutine
	closed bool
}

// New returns a Scheduler whose tasks get what wrap makes of their Runtime.
func New[T any](env proc.Env, do task.DoFunc, wrap func(task.Runtime) T) *Scheduler[T] {
	return &Scheduler[T]{scheduler{env: env, do: do}, wrap}
}

// Go runs f as a task, from the process's next event on.
func (s *Scheduler[T]) Go(f func(T)) (stop func()) {
	return s.scheduler.Go(func(rt task.Runtime) { f(s.wrap(rt)) })
}

func (s *scheduler) Go(f func(task.Runtime)) (stop func()) {
	if s.closed {
		return func() {}
	}
	c := &coroutine{scheduler: s}
	c.resume, c.unwind = iter.Pull(func(yield func(struct{}) bool) {
		c.yield = yield
		f(c)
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
func (s *scheduler) Close() {
	s.closed = true
	for _, c := range s.tasks {
		c.unwind()
	}
	s.tasks = nil
}

// coroutine is the Runtime of one of a Scheduler's tasks.
type coroutine struct {
	*scheduler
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

func (c *coroutine) Wake() { c.wakeIn(0) }

func (c *coroutine) Now() time.Duration { return c.env.Now() }

func (c *coroutine) Clock() time.Time { return c.env.Clock() }

func (c *coroutine) Random() uint64 { return c.env.Rand().Uint64() }
