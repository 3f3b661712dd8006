package cache

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/cache/internal/rules"
)

// maxWaits is how many of others' flights a request waits for: one to learn how
// the URL varies, one for its variant, one to validate that.
const maxWaits = 3

var (
	// errUnshared tells an asker to fetch for itself.
	errUnshared  = errors.New("the response cannot be shared")
	errNotCached = errors.New("the ring has no fresh copy, and the request says only-if-cached")
)

// get answers a request from a copy, or else from a flight that it shares
// with all others that want the same object.
func (c *Cache) get(ctx context.Context, req *request) (*answer, error) {
	arrived := time.Now()
	var learned []string
	for waits := 0; ; waits++ {
		old, vary := c.store.Find(req.key, req.suits)
		if old != nil && req.atHome {
			c.store.Claim(old, true)
		}
		if a := c.hit(req, old, arrived); a != nil {
			return a, nil
		}
		if vary == nil {
			vary = learned
		}
		// The answer to only-if-cached says nothing about what others would get.
		alone := waits >= maxWaits || req.directives.OnlyIfCached
		f, leads, err := c.board(req, old, vary, alone, arrived)
		var a *answer
		if err == nil {
			a, err = f.wait(ctx, req, leads, arrived)
		}
		if a = orStale(req, old, a, err); a != nil {
			return a, nil
		}
		if err != nil && (leads || !errors.Is(err, origin.ErrOutOfScope)) {
			return nil, err
		}
		if learned = f.vary; f.unkept {
			waits = maxWaits
		}
	}
}

// hit returns an answer if the copy, which may be nil, needs no validation.
func (c *Cache) hit(req *request, old *objects.Reader, arrived time.Time) *answer {
	if old == nil {
		return nil
	}
	policy, age := &old.Head.Policy, arrived.Sub(old.Head.Born)
	if current(req, old, arrived) {
		a := stored(old)
		a.stale = req.directives.MaxStale.Set && age >= policy.Lifetime
		return a
	}
	if !policy.WhileRefreshing(&req.directives, age) {
		return nil
	}
	c.refresh(req, old, arrived)
	a := stored(old)
	a.stale = true
	return a
}

// current reports whether a copy answers a request as it is.
func current(req *request, r *objects.Reader, arrived time.Time) bool {
	head, age := r.Head, arrived.Sub(r.Head.Born)
	if head.Policy.Satisfies(&req.directives, age) || head.Checked.After(arrived) {
		return true
	}
	// Where the origin says nothing, a download is taken as fresh while it runs.
	// One of unknown length may be a live feed, whose start grows old.
	_, whole := r.Progress()
	return !whole && head.Policy.Silent() && !req.directives.Demanding() && (head.Length >= 0 || age < time.Minute)
}

// refresh renews a stale copy in the background, unless that is under way.
func (c *Cache) refresh(req *request, old *objects.Reader, arrived time.Time) {
	if req.directives.OnlyIfCached || !c.begin() {
		return
	}
	f, leads, err := c.board(req, old, old.Head.Policy.Vary, false, arrived)
	if !leads {
		if err == nil {
			f.leave()
		}
		c.work.Done()
		return
	}
	go func() {
		defer c.work.Done()
		a, _ := f.wait(c.ctx, nil, true, arrived)
		if a != nil && a.kept != nil && !a.whole() {
			_, _ = io.Copy(io.Discard, a.body(c.ctx)) // a download that nobody reads may be dropped
		}
		a.close()
	}()
}

// orStale returns the old copy in place of a failure, if it may stand in, and
// a otherwise. It closes the one that it does not return.
func orStale(req *request, old *objects.Reader, a *answer, err error) *answer {
	if old == nil {
		return a
	}
	failed := a != nil && a.failed && !a.stale ||
		err != nil && !errors.Is(err, errNotCached) && (!errors.Is(err, errUnshared) || errors.Is(err, errOriginFailed))
	if !failed || !standsIn(req, old.Head) {
		old.Close()
		return a
	}
	stale := stored(old)
	stale.forward, stale.failed, stale.stale = "stale", true, true
	if a != nil {
		stale.status = a.status
	}
	a.close()
	return stale
}

// standsIn reports whether a copy may be served because the origin fails.
func standsIn(req *request, head *objects.Head) bool {
	return !origin.Failed(head.Status) && head.Policy.OnError(&req.directives, time.Since(head.Born))
}

// variantOf names the flights that a request can share.
func variantOf(req *request, vary []string) flightKey {
	return flightKey{req.key, rules.Variant(vary, req.header), req.atHome}
}
