package cache

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/guid"
)

// maxFlights bounds the objects whose headers a peer waits for at once.
const maxFlights = 4096

var (
	errBusy = fmt.Errorf("this peer waits for %d other downloads to start; try again", maxFlights)
	// errOriginFailed is errUnshared for a response such as a 503.
	errOriginFailed = fmt.Errorf("%w: the origin is in trouble", errUnshared)
)

// flightKey keeps a home's flights apart from those that ask a home. So two
// peers that each take the other for the home never wait for each other.
type flightKey struct {
	key     guid.ID
	variant string
	atHome  bool
}

// flight is the wait for one response's headers. It belongs to no request, so
// any of them may hang up. Later requests find the object in the store.
type flight struct {
	done   chan struct{}
	aboard atomic.Int32

	// The rest is set before done is closed.
	answer  *answer // the leader's, until it takes it
	err     error
	story   story
	pinned  *objects.Reader // keeps the object for the others
	vary    []string
	private bool // the response is for the leader alone
	unkept  bool // it could be shared, but this peer has no room
}

// board joins the request's flight, or starts one and leads it. The caller
// must wait or leave.
func (c *Cache) board(req *request, old *objects.Reader, vary []string, alone bool, arrived time.Time) (f *flight, leads bool, err error) {
	key := variantOf(req, vary)
	c.mu.Lock()
	defer c.mu.Unlock()
	if f = c.flights[key]; f != nil && !alone {
		f.aboard.Add(1)
		return f, false, nil
	}
	switch {
	case c.ctx.Err() != nil:
		return nil, false, errClosed
	case c.flying >= maxFlights:
		return nil, false, errBusy
	}
	f = &flight{done: make(chan struct{})}
	f.aboard.Store(2)
	if c.flying++; !alone {
		c.flights[key] = f
	}
	if old != nil {
		old = old.Another()
	}
	req = req.shared()
	c.work.Go(func() {
		f.land(c.fly(req, old, arrived))
		c.mu.Lock()
		if c.flying--; !alone {
			delete(c.flights, key)
		}
		c.mu.Unlock()
		close(f.done)
		f.leave()
	})
	return f, true, nil
}

// fly gets the response, and closes old.
func (c *Cache) fly(req *request, old *objects.Reader, arrived time.Time) (*answer, error) {
	if old != nil {
		defer old.Close()
	}
	// Another flight may have landed between the lookup and now.
	if fresh, _ := c.store.Find(req.key, req.suits); fresh != nil {
		if current(req, fresh, arrived) {
			return stored(fresh), nil
		}
		fresh.Close()
	}
	if req.atHome {
		return c.fetch(req, old)
	}
	return c.askHome(req, old)
}

func (f *flight) land(a *answer, err error) {
	if f.answer, f.err = a, err; err != nil {
		return
	}
	f.story, f.vary = a.story, a.head.Policy.Vary
	switch {
	case !a.head.Policy.Storable:
		f.private = true
	case a.kept == nil:
		f.unkept = true
	default:
		f.pinned = a.kept.Another()
	}
}

// wait returns what the flight brought for this request. With neither an answer
// nor an error, it does not suit, and the request must look again.
func (f *flight) wait(ctx context.Context, req *request, leads bool, arrived time.Time) (a *answer, err error) {
	defer f.leave()
	select {
	case <-f.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	switch {
	case leads || f.err != nil:
		if leads {
			a, f.answer = f.answer, nil
		}
		return a, f.err
	case f.private && f.story.failed:
		return nil, errOriginFailed
	case f.private:
		return nil, errUnshared
	case f.unkept || !f.serves(req, arrived):
		return nil, nil
	}
	a = stored(f.pinned.Another())
	a.story = f.story
	if a.collapsed = a.forward != ""; a.tier == fromOrigin {
		a.tier = fromDisk
	}
	return a, nil
}

func (f *flight) serves(req *request, arrived time.Time) bool {
	head := f.pinned.Head
	return req.suits(head) && (current(req, f.pinned, arrived) ||
		head.Policy.Silent() && !req.directives.Demanding() && !f.story.stale ||
		f.story.failed && standsIn(req, head))
}

func (f *flight) leave() {
	if f.aboard.Add(-1) > 0 {
		return
	}
	f.answer.close()
	if f.pinned != nil {
		f.pinned.Close()
	}
}
