package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/kringle/kringle/kv"
)

const (
	probeEvery = 200 * time.Millisecond
	// headStart is how long the peer in use may be silent before the others are asked.
	// If it is slow and they are slower, it stays.
	headStart = 500 * time.Millisecond
	// stagger lets the order of the endpoints decide between peers that answer promptly.
	stagger   = 50 * time.Millisecond
	probeWait = 3 * time.Second
)

var errMoved = errors.New("the peer stopped answering, so the client has moved to another")

// failover chooses among the endpoints of a client that has several.
type failover struct {
	client  *Client
	targets []target
	current atomic.Pointer[choice]
	// checking lets all the calls that fail together share one check.
	checking singleflight.Group
}

// choice is one peer's time as the one in use.
type choice struct {
	index int
	// ctx ends when the client moves on, and with it all calls to that peer.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func newFailover(c *Client, targets []target) *failover {
	f := &failover{client: c, targets: targets}
	f.use(0)
	go f.monitor()
	return f
}

func (f *failover) use(index int) {
	next := &choice{index: index}
	next.ctx, next.cancel = context.WithCancelCause(f.client.life)
	if old := f.current.Swap(next); old != nil {
		old.cancel(errMoved)
	}
}

func (f *failover) find() (target, error) { return f.targets[f.current.Load().index], nil }

// tenure returns a context that ends when the peer in use is left, or at Close.
func (c *Client) tenure() context.Context {
	if c.failover == nil {
		return c.life
	}
	return c.failover.current.Load().ctx
}

// monitor finds a peer that is frozen or cut off, whose calls would only wait.
func (f *failover) monitor() {
	for {
		<-f.check()
		select {
		case <-time.After(probeEvery):
		case <-f.client.life.Done():
			return
		}
	}
}

// check moves to the first peer that says that it is ready, if any does.
func (f *failover) check() <-chan singleflight.Result {
	return f.checking.DoChan("", func() (any, error) {
		from := f.current.Load().index
		if to := f.race(from); to != from {
			f.use(to)
		}
		return nil, nil
	})
}

func (f *failover) race(from int) (winner int) {
	ctx, cancel := context.WithTimeout(f.client.life, probeWait)
	defer cancel()
	const unready = -1
	answers := make(chan int, len(f.targets))
	ask := func(index int) {
		if !f.ready(ctx, f.targets[index]) {
			index = unready
		}
		answers <- index
	}
	go ask(from)
	next := time.After(headStart)
	for asked, failed := 1, 0; failed < len(f.targets); {
		select {
		case index := <-answers:
			if index != unready {
				return index
			}
			failed++
		case <-next:
		}
		if asked < len(f.targets) {
			go ask((from + asked) % len(f.targets))
			asked++
			next = time.After(stagger)
		}
	}
	return from
}

func (f *failover) ready(ctx context.Context, t target) bool {
	r, err := t.request(ctx, http.MethodGet, "/readyz", nil)
	if err != nil {
		return false
	}
	response, err := f.client.http.RoundTrip(r)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	// Reading to the end keeps the connection.
	_, err = io.Copy(io.Discard, io.LimitReader(response.Body, 4<<10))
	return err == nil && response.StatusCode == http.StatusOK
}

// notDone reports whether a call that failed with err may go to another peer. One
// whose outcome is unknown never does, so no write is made twice.
func (c *Client) notDone(err error, tries int) bool {
	return c.failover != nil && tries < len(c.failover.targets) && errors.Is(err, kv.ErrUnavailable) && !errors.Is(err, kv.ErrUnknown)
}

// movedOn reports whether the client has left the peer of a tenure, after a check.
func (c *Client) movedOn(ctx, tenure context.Context) bool {
	// The first check may have begun before the peer failed.
	for range 2 {
		if tenure.Err() != nil {
			break
		}
		select {
		case <-c.failover.check():
		case <-ctx.Done():
		}
	}
	return tenure.Err() != nil && ctx.Err() == nil && c.life.Err() == nil
}

// sendAnywhere is send, which goes on at another peer if this one is lost.
func (c *Client) sendAnywhere(op kv.Op, waiting call, tries int) error {
	if c.failover == nil {
		return c.send(op, waiting)
	}
	tenure, watched := c.tenure(), waiting
	watched.done = func(r kv.Result, err error) {
		if !c.notDone(err, tries) {
			waiting.done(r, err)
			return
		}
		go func() {
			if !c.movedOn(waiting.ctx, tenure) || c.sendAnywhere(op, waiting, tries+1) != nil {
				waiting.done(r, err)
			}
		}()
	}
	return c.send(op, watched)
}
