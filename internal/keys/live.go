package keys

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/kringle/kringle/internal/keys/task"
	"github.com/kringle/kringle/internal/wire"
)

var (
	errStopped   = errors.New("the peer has stopped")
	processStart = time.Now()
)

// live is the Runtime of a task on a goroutine, which ends with ctx or with its
// service.
type live struct {
	service *Service
	ctx     context.Context
	wake    chan struct{}

	mu    sync.Mutex
	ready []func()
}

func (s *Service) task(ctx context.Context) Task {
	return Task{&live{service: s, ctx: ctx, wake: make(chan struct{}, 1)}, s.shared}
}

func (l *live) stopped() error {
	if l.service.ctx.Err() != nil {
		return errStopped
	}
	return l.ctx.Err()
}

func (l *live) Start(op wire.Op, done func(wire.Result)) {
	if l.stopped() != nil {
		return // The next Wait fails.
	}
	l.service.cfg.Do(op, func(r wire.Result) {
		l.mu.Lock()
		l.ready = append(l.ready, func() { done(r) })
		l.mu.Unlock()
		l.Wake()
	})
}

func (l *live) Wake() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *live) Wait(limit time.Duration) error {
	if limit > 0 {
		l.block(limit)
	}
	l.mu.Lock()
	ready := l.ready
	l.ready = nil
	l.mu.Unlock()
	for _, done := range ready {
		done()
	}
	return l.stopped()
}

func (l *live) block(limit time.Duration) {
	var timeout <-chan time.Time
	if limit < forever {
		timeout = time.After(limit)
	}
	select {
	case <-l.wake:
	case <-timeout:
	case <-l.ctx.Done():
	case <-l.service.ctx.Done():
	}
}

func (l *live) Go(f func(task.Runtime)) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		f(l.service.task(ctx).rt)
	}()
	return stop
}

func (*live) Now() time.Duration { return time.Since(processStart) }

func (*live) Clock() time.Time { return time.Now() }

func (*live) Random() uint64 { return rand.Uint64() }
