package rules

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	// maxGuess bounds a lifetime that is guessed from Last-Modified.
	maxGuess = 24 * time.Hour
	// packageGuess is the lifetime of a package file whose origin names none.
	packageGuess = 7 * 24 * time.Hour
)

// Circumstances are what a response's policy depends on besides its headers.
type Circumstances struct {
	// Mirror says that the cache stands in for the origin.
	Mirror bool
	// Package says that the URL names one version of a package.
	Package bool
	// Personal says that the response came with a cookie.
	Personal bool
	// Unshared forbids storing, whatever the headers say.
	Unshared bool
	// Limit bounds the lifetime, because a redirect led to the response.
	Limit Span
}

// Policy is what a response allows a shared cache to do with it.
type Policy struct {
	Directives
	// Storable responses may be given to other users.
	Storable bool
	// Lifetime is the age at which it becomes stale. Explicit says that the
	// origin named it.
	Lifetime time.Duration
	Explicit bool
	// Validates says that it has an ETag or a Last-Modified.
	Validates bool
	// Vary lists the request headers that select it.
	Vary []string
}

// PolicyOf judges the response to an anonymous GET.
func PolicyOf(status int, h http.Header, c Circumstances) Policy {
	p := Policy{Directives: parse(h["Cache-Control"]), Vary: varyNames(h)}
	expires := h["Expires"]
	if c.Mirror {
		if targeted, ok := parseTargeted(h["Cdn-Cache-Control"]); ok {
			targeted.NoChange = targeted.NoChange || p.NoChange
			p.Directives, expires = targeted, nil
		}
		if !p.IfError.Set {
			p.IfError = Span{true, Forever} // an old package list beats a failed build
		}
	}
	p.Validates = h["Etag"] != nil || h["Last-Modified"] != nil
	p.Lifetime, p.Explicit = p.lifetime(h, expires)
	if c.Package && !p.Explicit && status == http.StatusOK {
		p.Lifetime = packageGuess
	}
	if c.Limit.Set && c.Limit.Duration < p.Lifetime {
		p.Lifetime, p.Immutable = c.Limit.Duration, false
	}
	// A page that comes with a cookie was likely made for that one session.
	p.Storable = p.storable(status, h) && !c.Unshared && (!c.Personal || p.Explicit || p.Public || c.Package)
	return p
}

func (p *Policy) lifetime(h http.Header, expires []string) (lifetime time.Duration, explicit bool) {
	switch {
	case p.SharedMaxAge.Set:
		return p.SharedMaxAge.Duration, true
	case p.MaxAge.Set:
		return p.MaxAge.Duration, true
	}
	date, dated := Date(h, "Date")
	if expires != nil {
		end, ok := Date(h, "Expires")
		if !ok || !dated {
			return 0, true
		}
		return min(max(end.Sub(date), 0), Forever), true
	}
	if modified, ok := Date(h, "Last-Modified"); ok && dated {
		return min(max(date.Sub(modified)/10, 0), maxGuess), false
	}
	return 0, false
}

func (p *Policy) storable(status int, h http.Header) bool {
	switch status {
	case http.StatusPartialContent, http.StatusNotModified, http.StatusPreconditionFailed,
		http.StatusRequestedRangeNotSatisfiable, http.StatusUnauthorized,
		http.StatusProxyAuthRequired, http.StatusTooManyRequests:
		return false // they answer one request, and say nothing of the resource
	}
	switch {
	case status < http.StatusOK, p.NoStore, p.Private, slices.Contains(p.Vary, "*"):
		return false
	case endless(h.Get("Content-Type")):
		return false
	case p.MustUnderstand && http.StatusText(status) == "":
		return false
	}
	return p.Explicit || p.Public || guessable(status)
}

func endless(contentType string) bool {
	return strings.HasPrefix(contentType, "text/event-stream") || strings.HasPrefix(contentType, "multipart/x-mixed-replace")
}

// guessable lists the statuses of RFC 9110, 15.1.
func guessable(status int) bool {
	return slices.Contains([]int{200, 203, 204, 300, 301, 308, 404, 405, 410, 414, 501}, status)
}

// Lasts reports whether a stored copy can ever save a download.
func (p *Policy) Lasts() bool {
	return p.Validates || !p.NoCache && (p.Lifetime > 0 || p.WhileRevalidate.Set || p.Explicit && p.IfError.Set)
}

// Silent reports whether the origin said nothing about reuse.
func (p *Policy) Silent() bool { return !p.Explicit && !p.NoCache }

func (p *Policy) neverStale() bool {
	return p.NoCache || p.MustRevalidate || p.ProxyRevalidate || p.SharedMaxAge.Set
}

// Satisfies reports whether a copy of this age answers the request unchecked.
func (p *Policy) Satisfies(request *Directives, age time.Duration) bool {
	left := p.Lifetime - age
	switch {
	case p.NoCache, request.NoCache:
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
	return !request.Demanding() && !p.neverStale() && p.WhileRevalidate.Set &&
		age-p.Lifetime <= p.WhileRevalidate.Duration
}

// OnError reports whether a copy answers the request when the origin fails.
func (p *Policy) OnError(request *Directives, age time.Duration) bool {
	grace := p.IfError
	if request.IfError.Set {
		grace = request.IfError
	}
	return !p.neverStale() && grace.Set && age-p.Lifetime <= grace.Duration
}

// Demanding reports whether a request asks for more than a fresh response.
func (d *Directives) Demanding() bool { return d.NoCache || d.MaxAge.Set || d.MinFresh.Set }

// InitialAge is a response's age on arrival (RFC 9111, 4.2.3). An Age that is
// not one number makes it stale: a needless validation is the safe mistake.
func InitialAge(h http.Header, requested, received time.Time) time.Duration {
	age := received.Sub(requested)
	if lines := h["Age"]; lines != nil {
		stated, ok := seconds(lines[0])
		if !ok || len(lines) > 1 {
			return Forever
		}
		age += stated
	}
	if date, ok := Date(h, "Date"); ok {
		// Date is rounded down, so only whole seconds prove any age.
		age = max(age, received.Sub(date).Truncate(time.Second))
	}
	return min(age, Forever)
}

// Date reads a header that holds a date.
func Date(h http.Header, name string) (time.Time, bool) {
	lines := h[name]
	if lines == nil {
		return time.Time{}, false
	}
	t, err := http.ParseTime(lines[0])
	return t, err == nil
}
