package cache

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/cache/internal/rules"
)

// maxRangeWait is how far ahead of a running download a range may start and
// still wait for it.
const maxRangeWait = 16 << 20

// serve answers a client: through the shared cache if its request can be
// shared, else from the origin.
func (d *door) serve(w http.ResponseWriter, r *http.Request, req *request) {
	a, err := d.find(r, req)
	if a != nil && !servesRange(r, a) {
		a.close()
		err = errUnshared
	}
	switch {
	case errors.Is(err, errUnshared):
		d.pass(w, r, req)
	case err != nil:
		d.fail(w, err)
	default:
		d.respond(w, r, req, a)
	}
}

// find returns errUnshared for a request that must go to the origin as it is.
func (d *door) find(r *http.Request, req *request) (*answer, error) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead || r.ContentLength != 0 ||
		req.header["If-Match"] != nil || req.header["If-Unmodified-Since"] != nil {
		return nil, errUnshared
	}
	switch private := req.private(); {
	case private && req.image.Digest != "" && !strings.Contains(req.url, "?") && r.Method == http.MethodGet:
		// A digest names the same bytes for everyone, so try without the login first.
		a, err := d.get(r.Context(), req)
		if err != nil || a.head.Status != http.StatusOK {
			a.close()
			return nil, errUnshared
		}
		return a, nil
	case private, req.directives.NoStore:
		return d.findPublic(req)
	case r.Method == http.MethodHead && req.image.Kind != "manifests":
		// A HEAD should not start a download.
		peek := *req
		peek.directives.OnlyIfCached = true
		if old, _ := d.store.Find(req.key, req.suits); old != nil {
			if a := d.hit(&peek, old, time.Now()); a != nil {
				return a, nil
			}
			old.Close()
		}
		return nil, unanswered(req)
	}
	return d.get(r.Context(), req)
}

// findPublic serves a private request from this peer's copy of what the origin
// offers to everyone. An anonymous user's 404 or a guessed lifetime will not do.
func (d *door) findPublic(req *request) (*answer, error) {
	found, _ := d.store.Find(req.key, func(h *objects.Head) bool {
		return h.Status == http.StatusOK && (h.Policy.Explicit || h.Package) && req.suits(h) &&
			h.Policy.Satisfies(&req.directives, time.Since(h.Born))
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
	if ranges == nil || a.head.Status != http.StatusOK || a.whole() {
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
	return start-arrived <= maxRangeWait
}

// pass sends the request to the origin from this peer, and stores nothing.
func (d *door) pass(w http.ResponseWriter, r *http.Request, req *request) {
	out := origin.Request{Method: r.Method, Header: req.forwarded(), Length: r.ContentLength}
	if r.ContentLength != 0 {
		out.Body = r.Body
	}
	resp, err := d.send(r.Context(), req, out)
	if err != nil {
		d.fail(w, err)
		return
	}
	reason := "bypass"
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
	default:
		if reason = "method"; resp.Status < http.StatusBadRequest {
			d.invalidateAfter(req, resp.Header)
		}
	}
	a := passed(resp, reason)
	if r.Method == http.MethodGet && resp.Header["Content-Encoding"] == nil {
		a.stream = origin.Verified(a.stream, digestOf(req.image, a.head))
	}
	d.respond(w, r, req, a)
}

func passed(resp *origin.Response, reason string) *answer {
	head := &objects.Head{Status: resp.Status, Header: resp.Header, Length: resp.Length}
	head.Policy.Directives = rules.OfRequest(resp.Header)
	return &answer{head: head, stream: resp.Body, abort: func() {}, story: story{tier: bypassed, forward: reason, status: resp.Status}}
}

// invalidateAfter drops what a write has changed (RFC 9111, 4.4).
func (d *door) invalidateAfter(req *request, response http.Header) {
	d.invalidate(req.key)
	base, _ := url.Parse(req.url) // it was just fetched
	for _, name := range []string{"Location", "Content-Location"} {
		other, err := base.Parse(response.Get(name))
		if err == nil && other.Scheme == base.Scheme && strings.EqualFold(other.Host, base.Host) && canonical(other) != req.url {
			d.invalidate(keyOf(canonical(other), req.mirror))
		}
	}
}
