package rules

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	// maxGuess bounds a lifetime that is guessed from Last-Modified. Asking again
	// is cheap, and missing a publish is not.
	maxGuess = 2 * time.Second
	// fixedLifetime is that of a file that never changes, if its origin names none.
	fixedLifetime = 365 * 24 * time.Hour
)

// Circumstances are what a response's policy depends on besides its headers.
type Circumstances struct {
	// Mirror says that the cache stands in for the origin.
	Mirror bool
	// Package says that the URL belongs to a package manager or names a download,
	// and Fixed that its content never changes.
	Package, Fixed bool
	// Login says that the ring's own login fetched it, so the ring is its one user.
	Login bool
	// Personal says that the response came with a cookie.
	Personal bool
	// Unshared forbids storing, whatever the headers say.
	Unshared bool
	Redirects
}

// Policy is what a response allows a shared cache to do with it.
type Policy struct {
	Directives
	// Storable responses may be given to other users.
	Storable bool
	// AskEach says that the origin must be asked for each request. The copy only
	// spares the download, or stands in.
	AskEach bool
	// Lifetime is the age at which it becomes stale. Explicit says that the
	// origin named it, and Guessed that nobody vouches for it.
	Lifetime          time.Duration
	Explicit, Guessed bool
	// Own is the Lifetime before redirects bounded it.
	Own time.Duration
	// Validates says that it has an ETag or a Last-Modified.
	Validates bool
	// Vary lists the request headers that select it.
	Vary []string
}

// PolicyOf judges the response to a GET without a client's credentials.
func PolicyOf(status int, h http.Header, c Circumstances) Policy {
	p := Policy{Directives: parse(h["Cache-Control"]), Vary: varyNames(h)}
	expires := h["Expires"]
	if targeted, ok := parseTargeted(h["Cdn-Cache-Control"]); ok && c.Mirror {
		targeted.NoChange = targeted.NoChange || p.NoChange
		p.Directives, expires = targeted, nil
	}
	if p.MustUnderstand {
		p.NoStore = http.StatusText(status) == "" // RFC 9111, 5.2.2.3
	}
	if !p.IfError.Set {
		p.IfError = Span{true, Forever} // an old package list beats a failed build
	}
	p.Private = (p.Private || c.Private) && !c.Login
	p.Validates = h["Etag"] != nil || h["Last-Modified"] != nil
	p.Lifetime, p.Explicit = p.lifetime(h, expires)
	reusable := p.Explicit || p.Public || guessable(status)
	switch {
	case p.Explicit || !reusable:
	case c.Fixed && status == http.StatusOK:
		p.Lifetime, p.Immutable = fixedLifetime, true
	case !c.Package:
		p.Lifetime, p.Guessed = guess(h), true
	}
	if DoubtfulAge(h) && !c.Fixed {
		p.Lifetime = 0
	}
	if !p.NoCache {
		p.Own = p.Lifetime
	}
	if c.Limit.Set && c.Limit.Duration < p.Lifetime {
		p.Lifetime, p.Immutable = c.Limit.Duration, false
	}
	p.AskEach = c.AskEach || !reusable
	// A download that once led to a public file is worth more offline than
	// the redirect's own word.
	p.MustRevalidate = p.MustRevalidate || c.Strict && !c.Package
	// A page that comes with a cookie was likely made for that one session.
	public := !c.Personal || p.Explicit || p.Public || c.Package || c.Login
	p.Storable = public && !c.Unshared && !p.forbidsStoring(status, h) && (reusable || IsRedirect(status))
	return p
}

func (p *Policy) lifetime(h http.Header, expires []string) (lifetime time.Duration, explicit bool) {
	switch {
	case p.SharedMaxAge.Set:
		return p.SharedMaxAge.Duration, true
	case p.MaxAge.Set:
		return p.MaxAge.Duration, true
	case expires == nil:
		return 0, false
	}
	date, dated := Date(h, "Date")
	end, ok := Date(h, "Expires")
	if !ok || !dated {
		return 0, true
	}
	return min(max(end.Sub(date), 0), Forever), true
}

// guess is RFC 9111, 4.2.2. An origin that offers an ETag is simply asked.
func guess(h http.Header) time.Duration {
	date, dated := Date(h, "Date")
	modified, ok := Date(h, "Last-Modified")
	if !ok || !dated || h["Etag"] != nil {
		return 0
	}
	return min(max(date.Sub(modified)/10, 0), maxGuess)
}

func (p *Policy) forbidsStoring(status int, h http.Header) bool {
	switch status {
	case http.StatusPartialContent, http.StatusNotModified, http.StatusPreconditionFailed,
		http.StatusRequestedRangeNotSatisfiable, http.StatusUnauthorized,
		http.StatusProxyAuthRequired, http.StatusTooManyRequests:
		return true // they answer one request, and say nothing of the resource
	}
	kind := MediaType(h)
	endless := kind == "text/event-stream" || kind == "multipart/x-mixed-replace"
	return status < http.StatusOK || p.NoStore || p.Private || slices.Contains(p.Vary, "*") || endless
}

// MediaType returns Content-Type without its parameters.
func MediaType(h http.Header) string {
	kind, _, _ := strings.Cut(h.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(kind))
}

// IsPage reports whether a response is a web page.
func IsPage(h http.Header) bool {
	kind := MediaType(h)
	return kind == "text/html" || kind == "application/xhtml+xml"
}

// guessable lists the statuses of RFC 9110, 15.1.
func guessable(status int) bool {
	return slices.Contains([]int{200, 203, 204, 300, 301, 308, 404, 405, 410, 414, 501}, status)
}

// Silent reports whether the origin said nothing about reuse.
func (p *Policy) Silent() bool { return !p.Explicit && !p.NoCache && !p.AskEach }

func (p *Policy) neverStale() bool {
	return p.NoCache || p.MustRevalidate || p.ProxyRevalidate || p.SharedMaxAge.Set
}

// Satisfies reports whether a copy of this age answers the request unchecked.
func (p *Policy) Satisfies(request *Directives, age time.Duration) bool {
	left := p.Lifetime - max(age, 0)
	switch {
	case p.NoCache, p.AskEach, request.NoCache:
		return false
	case request.MaxAge.Set && age > request.MaxAge.Duration && (!p.Immutable || left <= 0):
		return false
	case request.MinFresh.Set:
		return left > request.MinFresh.Duration
	}
	return left > 0 || request.MaxStale.Set && -left <= request.MaxStale.Duration && !p.neverStale()
}

// WhileRefreshing reports whether a stale copy answers the request while it is
// refreshed in the background (RFC 5861).
func (p *Policy) WhileRefreshing(request *Directives, age time.Duration) bool {
	return !request.Demanding() && !p.neverStale() && !p.AskEach && p.WhileRevalidate.Set &&
		age-p.Lifetime <= p.WhileRevalidate.Duration
}

// OnError reports whether a copy answers the request when the origin fails.
func (p *Policy) OnError(request *Directives, age time.Duration) bool {
	grace := p.IfError
	if request.IfError.Set {
		grace = request.IfError
	}
	fresh := age < p.Lifetime && !p.NoCache && !p.AskEach
	return fresh || !p.neverStale() && age-p.Lifetime <= grace.Duration
}

// Demanding reports whether a request asks for more than a fresh response.
func (d *Directives) Demanding() bool { return d.NoCache || d.MaxAge.Set || d.MinFresh.Set }
