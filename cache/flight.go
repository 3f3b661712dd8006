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
	began  time.Time

	// The rest is set before done is closed.
	answer  *answer // the leader's, until it takes it
	err     error
	story   story
	held    *objects.Reader // keeps the object for the others
	vary    []string
	private bool // the response is for the leader alone
	unkept  bool // it could be shared, but this peer has no room
	askEach bool // the origin must be asked for each of the others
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
	f = &flight{done: make(chan struct{}), began: time.Now()}
	f.aboard.Store(2)
	c.flying++
	if !alone {
		c.flights[key] = f
	}
	if old != nil {
		old = old.Another()
	}
	req = req.shared()
	c.spawn(func() {
		f.land(c.fly(req, old, arrived))
		c.mu.Lock()
		c.flying--
		if !alone {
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
	if landed, _ := c.copyFor(req); landed != nil {
		if current(req, landed, arrived) {
			return stored(landed), nil
		}
		landed.Close()
	}
	if req.atHome {
		return c.fetch(req, old)
	}
	return c.askHome(req, old)
}

func (f *flight) land(a *answer, err error) {
	f.answer, f.err = a, err
	if err != nil {
		return
	}
	f.story, f.vary, f.askEach = a.story, a.head.Policy.Vary, a.head.Policy.AskEach
	switch {
	case !a.head.Policy.Storable:
		f.private = true
	case a.kept == nil:
		f.unkept = true
	default:
		f.held = a.kept.Another()
	}
}

// wait returns what the flight brought for this request. With neither an answer
// nor an error, it does not suit, and the request must look again. With
// patience it gives up once the flight is that old, and the flight goes on.
func (f *flight) wait(ctx context.Context, req *request, leads bool, arrived time.Time, patience time.Duration) (a *answer, err error) {
	defer f.leave()
	var late <-chan time.Time
	if patience > 0 {
		late = time.After(time.Until(f.began.Add(patience)))
	}
	select {
	case <-f.done:
	case <-late:
		return nil, errStalled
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
	a = stored(f.held.Another())
	a.story = f.story
	a.collapsed = a.forward != ""
	if a.tier == fromOrigin {
		a.tier = fromDisk
	}
	return a, nil
}

func (f *flight) serves(req *request, arrived time.Time) bool {
	head := f.held.Head
	alike := head.Policy.Silent() && !req.directives.Demanding() && !f.story.stale && head.Asker == req.asker()
	return req.suits(head) && (current(req, f.held, arrived) || alike || f.story.failed && standsIn(req, head))
}

func (f *flight) leave() {
	if f.aboard.Add(-1) > 0 {
		return
	}
	f.answer.close()
	if f.held != nil {
		f.held.Close()
	}
}
