package cache

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/cache/internal/rules"
)

const (
	// maxWaits is how many of others' flights a request waits for: one to learn how
	// the URL varies, one for its variant, one to validate that.
	maxWaits = 3
	// joinWindow is for how long a download that cannot be validated counts as fresh.
	joinWindow = 5 * time.Second
)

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
		old, vary := c.copyFor(req)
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
		alone := waits >= maxWaits || req.alone || req.head || req.directives.OnlyIfCached || old != nil && old.Head.Policy.AskEach
		f, leads, err := c.board(req, old, vary, alone, arrived)
		var a *answer
		if err == nil {
			a, err = f.wait(ctx, req, leads, arrived, c.patienceFor(req, old))
		}
		a = orStale(req, old, a, err)
		if a != nil {
			return a, nil
		}
		// Only a flight has the mirror's login, so such a request leads its own.
		again := errors.Is(err, origin.ErrOutOfScope) || errors.Is(err, errUnshared) && req.site.needsMember()
		if err != nil && (leads || !again) {
			return nil, err
		}
		learned = f.vary
		if f.unkept || f.private || f.askEach {
			waits = maxWaits
		}
	}
}

// copyFor is the store's Find. Of a tag's formats it prefers one that the client accepts.
func (c *Cache) copyFor(req *request) (*objects.Reader, []string) {
	if req.image.IsTag() && req.head {
		accepted := strings.Join(req.header["Accept"], ",")
		found, _ := c.store.Find(req.key, func(h *objects.Head) bool {
			return h.Status == http.StatusOK && req.suits(h) && strings.Contains(accepted, h.Variant)
		})
		if found != nil {
			return found, nil
		}
	}
	return c.store.Find(req.key, req.suits)
}

// patienceFor returns how long a flight may take before the copy stands in, or 0.
// A home gives up first, since its copy may be the newer.
func (c *Cache) patienceFor(req *request, old *objects.Reader) time.Duration {
	switch {
	case old == nil || req.directives.OnlyIfCached || !standsIn(req, old.Head):
		return 0
	case req.atHome:
		return c.originPatience
	}
	return c.originPatience + c.originPatience/10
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
	if req.lastResort && standsIn(req, old.Head) {
		return standIn(stored(old), nil)
	}
	if !policy.WhileRefreshing(&req.directives, age) || overMaxAge(req, old.Head, arrived) || old.Head.Limit.Set {
		return nil
	}
	c.refresh(req, old, arrived)
	a := stored(old)
	a.stale = true
	return a
}

// fresh reports whether a response is within its lifetime, as this request sees it.
func fresh(req *request, head *objects.Head, at time.Time) bool {
	if req.exact && head.Policy.Guessed || overMaxAge(req, head, at) {
		return false
	}
	return head.Policy.Satisfies(&req.directives, at.Sub(head.Born))
}

func overMaxAge(req *request, head *objects.Head, at time.Time) bool {
	limit := req.maxAge()
	return limit > 0 && at.Sub(head.Checked) > limit
}

// maxAge returns the mirror's greatest age if the request is for an index, else 0.
func (r *request) maxAge() time.Duration {
	if r.kind.Download() {
		return 0
	}
	return r.site.MaxAge
}

// current reports whether a copy answers a request as it is.
func current(req *request, r *objects.Reader, arrived time.Time) bool {
	head := r.Head
	if fresh(req, head, arrived) {
		return true
	}
	if head.Policy.AskEach || !head.Policy.Explicit && head.Asker != req.asker() {
		return false
	}
	_, whole := r.Progress()
	joins := !whole && arrived.Sub(head.Checked) < joinWindow && !head.Policy.Validates && head.Policy.Silent() && !req.directives.Demanding()
	return joins || head.Checked.After(arrived)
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
		a, _ := f.wait(c.ctx, nil, true, arrived, 0)
		if a != nil && a.kept != nil && !a.whole() {
			_, _ = io.Copy(io.Discard, a.body(c.ctx)) // a download that nobody reads may be dropped
		}
		a.close()
	}()
}

// variantOf names the flights that a request can share.
func variantOf(req *request, vary []string) flightKey {
	return flightKey{req.key, rules.Variant(vary, req.header), req.atHome}
}
