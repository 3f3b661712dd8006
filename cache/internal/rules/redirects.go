package rules

import (
	"net/http"
	"strconv"
	"time"
)

// Redirects is what the redirects on the way to a response said. It holds for
// the response too, when that is served under the first URL.
type Redirects struct {
	// Limit is how long they hold.
	Limit Span
	// AskEach says that one may not be reused at all, and Strict that one may not
	// be used while the origin fails.
	AskEach, Strict bool
	// Private says that one was meant for a single user.
	Private bool
}

// IsRedirect reports whether clients follow the status to its Location.
func IsRedirect(status int) bool {
	switch status {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther,
		http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return true
	}
	return false
}

// Add takes one more redirect into account, and returns the request headers
// that chose it. Where the content is fixed, a redirect that says nothing only
// names the place where it lies.
func (r *Redirects) Add(status int, h http.Header, fixed bool) (vary []string) {
	p := PolicyOf(status, h, Circumstances{Mirror: true})
	r.Private = r.Private || p.Private
	r.Strict = r.Strict || p.NoStore || p.neverStale()
	switch {
	case p.NoStore, p.NoCache, p.Private, !fixed && (p.AskEach || !p.Explicit && h["Set-Cookie"] != nil):
		r.AskEach = true
		r.Bound(0)
	case p.Explicit:
		now := time.Now()
		r.Bound(p.Lifetime - InitialAge(h, now, now))
	case !fixed:
		r.Bound(0)
	}
	return p.Vary
}

// Bound shortens the limit.
func (r *Redirects) Bound(limit time.Duration) {
	if !r.Limit.Set || limit < r.Limit.Duration {
		r.Limit = Span{true, max(limit, 0)}
	}
}

// Restate replaces the lifetime in a response's headers, so that a client's own
// cache does not keep "latest" for as long as the version that it led to.
func (r *Redirects) Restate(h http.Header, p *Policy) {
	if !r.Limit.Set || p.NoStore {
		return
	}
	control := "max-age=" + strconv.Itoa(int(min(r.Limit.Duration, p.Own)/time.Second))
	if r.AskEach || p.NoCache {
		control = "no-cache"
	}
	if r.Private || p.Private {
		control += ", private"
	}
	if r.Strict || p.neverStale() {
		control += ", must-revalidate"
	}
	h["Cache-Control"] = []string{control}
	delete(h, "Expires")
	delete(h, "Cdn-Cache-Control")
}
