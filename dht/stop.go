package dht

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	handOverTimeout = 10 * time.Second
	goodbyeTimeout  = time.Second
)

// life is the state of a peer's stopping.
type life struct {
	// ctx ends when the stop begins. Its cause is the reason.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// orderly says that the peer's last messages should still be sent.
	orderly  atomic.Bool
	handOver sync.Once
	leaving  singleflight.Group

	// hiring orders the start of a worker with the wait for all of them.
	hiring  sync.Mutex
	workers sync.WaitGroup

	loopEnded, done chan struct{}
	closeErr        error
}

func (l *life) beginLife() {
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	l.loopEnded, l.done = make(chan struct{}), make(chan struct{})
}

// halt begins the stop. The first reason stands.
func (l *life) halt(reason error) { l.cancel(reason) }

// background runs f on a goroutine. Its context ends when the stop begins, and
// the loop runs on until f returns.
func (l *life) background(f func(context.Context)) {
	l.hiring.Lock()
	defer l.hiring.Unlock()
	if l.ctx.Err() != nil {
		go f(l.ctx)
		return
	}
	l.workers.Go(func() { f(l.ctx) })
}

func (l *life) waitForWorkers() {
	l.hiring.Lock()
	<-l.ctx.Done() // Whoever takes the lock next sees this too, and adds no worker.
	l.hiring.Unlock()
	l.workers.Wait()
}

func (n *Node) runLoop() {
	n.loop.Run(machine{n})
	n.ready.Store(false)
	n.calls.abandon()
	close(n.loopEnded)
}

// supervise takes the peer apart once its stop begins.
func (n *Node) supervise() {
	<-n.ctx.Done()
	orderly := n.orderly.Load()
	if !orderly {
		// A peer that is refused, or whose disk has failed, must say nothing more.
		_ = n.transport.Close()
		n.loop.Stop()
	}
	n.waitForWorkers()
	n.loop.Stop()
	<-n.loopEnded
	if orderly {
		ctx, cancel := context.WithTimeout(context.Background(), goodbyeTimeout)
		n.transport.Drain(ctx)
		cancel()
	}
	n.closeErr = errors.Join(n.transport.Close(), n.closeDisk(), n.folder.close())
	n.events.end()
	close(n.done)
}

func (n *Node) closeDisk() error {
	if n.disk == nil {
		return nil
	}
	return n.disk.Close()
}

// Close hands over what the ring needs, for ten seconds at most, and stops the
// peer. Its folder resumes it later. Close may be called more than once.
func (n *Node) Close() error {
	n.handOver.Do(func() {
		ctx, cancel := context.WithTimeout(n.ctx, handOverTimeout)
		defer cancel()
		_, err := await(ctx, n, func(done func(struct{})) { n.core.Arcs.Stop(func() { done(struct{}{}) }) })
		if errors.Is(err, context.DeadlineExceeded) {
			n.log.Warn("stopping before the hand-over is complete; some keys may be unavailable until this peer is back")
		}
		if n.ctx.Err() == nil {
			n.sayGoodbye()
		}
		n.halt(ErrClosed)
	})
	<-n.done
	return n.closeErr
}

func (n *Node) sayGoodbye() {
	n.orderly.Store(true)
	n.post(func() { n.core.Overlay.Leave() })
}

// Abort stops the peer with no hand-over and no goodbye. To the ring it looks
// like a crash, which loses no acknowledged write.
func (n *Node) Abort() {
	n.halt(ErrClosed)
	<-n.done
}

// Leave hands over all replicas, and stops the peer for good: the ring forgets
// it, and its folder will not start again. If the replicas have nowhere to go,
// it says so and the peer runs on. If ctx ends first, the hand-over goes on.
func (n *Node) Leave(ctx context.Context) error {
	select {
	case r := <-n.leaving.DoChan("", func() (any, error) { return nil, n.leave() }):
		return r.Err
	case <-ctx.Done():
		return fmt.Errorf("%w: the peer is still handing over, and will stop when that is done: %w", kv.ErrUnknown, ctx.Err())
	}
}

// BeforeLeave has Leave call f once the replicas are handed over, while streams
// still work. It is for a service that has data of its own to hand over.
func (n *Node) BeforeLeave(f func(ctx context.Context)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.beforeLeave = append(n.beforeLeave, f)
}

func (n *Node) leave() error {
	refusal, err := await(context.Background(), n, func(done func(error)) { n.core.Arcs.Leave(done) })
	if err != nil {
		return err
	}
	if refusal != nil {
		return fmt.Errorf("%w: %w", kv.ErrUnavailable, refusal)
	}
	n.mu.Lock()
	hooks := n.beforeLeave
	n.mu.Unlock()
	for _, hook := range hooks {
		hook(n.ctx)
	}
	n.sayGoodbye()
	// The ban stops this peer, and is how its folder and the ring remember.
	err = n.transport.Ban(wire.Ban{Kind: wire.BanLeaver, Subject: n.id})
	n.halt(ErrLeft)
	<-n.done
	return errors.Join(err, n.closeErr)
}

// Done is closed once the peer has stopped, for whatever reason.
func (n *Node) Done() <-chan struct{} { return n.done }

// Err returns why the peer stopped by itself: ErrEvicted, ErrClone or a failure
// of its disk. It is nil while the peer runs, and after Close, Abort or Leave.
func (n *Node) Err() error {
	if err := context.Cause(n.ctx); !errors.Is(err, ErrClosed) && !errors.Is(err, ErrLeft) {
		return err
	}
	return nil
}
