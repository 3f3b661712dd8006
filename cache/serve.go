package cache

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/kringle/kringle/cache/internal/ecosystem"
	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
)

// maxRangeWait is how far ahead of a running download a range may start and
// still wait for it.
const maxRangeWait = 16 << 20

// serve answers a client: through the shared cache if its request can be
// shared, else from the origin, and if that fails with what it got last time.
func (d *door) serve(x *exchange, req *request) {
	endInterim := func() {}
	if x.r.ProtoAtLeast(1, 1) {
		req.interim, endInterim = untilEnded(x.sendInterim)
	}
	a, err := d.answer(x.r, req)
	endInterim()
	d.finish(x, req, a, err)
}

func (d *door) answer(r *http.Request, req *request) (*answer, error) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead || r.ContentLength != 0 {
		return d.pass(r, req)
	}
	a, err := d.find(r.Context(), req, r.Method == http.MethodHead)
	if a != nil && r.Method == http.MethodGet && !req.site.needsMember() && !servesRange(r, a) {
		a.close()
		err = errUnshared
	}
	if errors.Is(err, errUnshared) {
		a, err = d.pass(r, req)
	}
	if !inVain(a, err) || conditional(req) {
		return a, err
	}
	if last := d.lastResort(r.Context(), req, r.Method == http.MethodHead); last != nil {
		return standIn(last, a), nil
	}
	return a, err
}

// conditional reports a condition that only the origin can judge.
func conditional(req *request) bool {
	return req.header["If-Match"] != nil || req.header["If-Unmodified-Since"] != nil
}

// find returns errUnshared for a read that must go to the origin as it is.
func (c *Cache) find(ctx context.Context, req *request, head bool) (*answer, error) {
	// A client that goes round the ring goes without the mirror's login.
	free := !req.site.needsMember()
	switch private := req.private(); {
	case free && conditional(req):
		return nil, errUnshared
	case req.signed(), free && req.directives.NoStore:
		return c.findPublic(req)
	case req.image.IsTag():
		return c.findTag(ctx, req, head)
	case private && req.kind == ecosystem.Fixed && !head:
		// The name means the same bytes for everyone, so try without the login first.
		return onlyOK(c.get(ctx, req))
	case private && req.image.Kind != "":
		return nil, unanswered(req) // before a push, the client asks what that very repository has
	case private:
		return c.findPublic(req)
	case head:
		return c.findHead(ctx, req)
	}
	return c.get(ctx, req)
}

// onlyOK leaves it to a client's own login to get anything but a 200.
func onlyOK(a *answer, err error) (*answer, error) {
	if err != nil || a.head.Status != http.StatusOK || a.failed && !a.stale {
		a.close()
		return nil, errUnshared
	}
	return a, nil
}

// findHead answers from the ring's fresh copy, else by a HEAD: it starts no download.
func (c *Cache) findHead(ctx context.Context, req *request) (*answer, error) {
	peek := *req
	peek.peek, peek.directives.OnlyIfCached = true, true
	if a, err := c.get(ctx, &peek); err == nil {
		return a, nil
	}
	return c.get(ctx, req.withHead(true))
}

// findPublic serves a private request from this peer's copy of what the origin
// offers to everyone. An anonymous user's 404 or a guessed lifetime will not do.
func (c *Cache) findPublic(req *request) (*answer, error) {
	found, _ := c.store.Find(req.key, func(h *objects.Head) bool {
		return h.Status == http.StatusOK && (h.Policy.Explicit || h.Fixed) && req.suits(h) && fresh(req, h, time.Now())
	})
	if found == nil {
		return nil, unanswered(req)
	}
	return stored(found), nil
}

func unanswered(req *request) error {
	if req.directives.OnlyIfCached {
		return errNotCached
	}
	return errUnshared
}

// servesRange reports whether a is a good way to answer the request's range.
func servesRange(r *http.Request, a *answer) bool {
	ranges := r.Header["Range"]
	if ranges == nil || a.head.Status != http.StatusOK || a.whole() || a.stale {
		return true
	}
	if a.kept == nil || a.head.Length < 0 {
		return ranges[0] == "bytes=0-"
	}
	var start int64 // negative for a suffix
	_, _ = fmt.Sscanf(ranges[0], "bytes=%d", &start)
	if start < 0 {
		start += a.head.Length
	}
	arrived, _ := a.kept.Progress()
	return start-arrived <= maxRangeWait || a.tier == fromPeer
}

// pass sends the request to the origin from this peer, and stores nothing.
func (c *Cache) pass(r *http.Request, req *request) (*answer, error) {
	out := origin.Request{Method: r.Method, Header: req.forwarded(), Length: r.ContentLength, Access: req.site.access.Anonymous()}
	if r.ContentLength != 0 {
		out.Body = r.Body
	}
	resp, err := c.send(r.Context(), req, out)
	if err != nil {
		return nil, err
	}
	if resp.Cookies != nil {
		resp.Header["Set-Cookie"] = append(resp.Cookies, resp.Header["Set-Cookie"]...)
	}
	head := &objects.Head{Status: resp.Status, Header: resp.Header, Length: resp.Length}
	head.Mirror, head.Redirects = req.mirror, resp.Redirects
	head.Judge()
	a := &answer{
		head: head, stream: resp.Body, abort: func() {},
		story: story{tier: bypassed, forward: "bypass", status: resp.Status, failed: failure(req, resp)},
	}
	switch r.Method {
	case http.MethodGet:
		if resp.Header["Content-Encoding"] == nil {
			a.stream = origin.Verified(a.stream, digestOf(req.image, head))
		}
	case http.MethodHead, http.MethodOptions, http.MethodTrace:
	default:
		a.forward = "method"
		if resp.Status < http.StatusBadRequest {
			c.invalidateAfter(req, resp.Header)
		}
	}
	return a, nil
}

// untilEnded returns an f that does nothing once end has returned. A fetch
// outlives the request that caused it.
func untilEnded(f func(int, http.Header)) (guarded func(int, http.Header), end func()) {
	var mu sync.Mutex
	guarded = func(status int, header http.Header) {
		mu.Lock()
		defer mu.Unlock()
		if f != nil {
			f(status, header)
		}
	}
	return guarded, func() {
		mu.Lock()
		defer mu.Unlock()
		f = nil
	}
}
