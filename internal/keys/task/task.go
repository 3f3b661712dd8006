// Package task is the world as the blocking code of package keys sees it.
package task

import (
	"time"

	"github.com/kringle/kringle/internal/wire"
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
	// Wake makes the present or the next Wait return. Any other task may call it.
	Wake()
	// Go starts a task that may outlive this one.
	Go(f func(Runtime)) (stop func())
	// Now is a monotonic time, and Clock the wall clock.
	Now() time.Duration
	Clock() time.Time
	// Random returns bits that no other peer draws too.
	Random() uint64
}
