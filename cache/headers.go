package cache

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/kringle/kringle/cache/internal/ecosystem"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/cache/internal/rules"
	"github.com/kringle/kringle/guid"
)

// private reports whether the request carries a cookie or a credential.
func (r *request) private() bool { return r.credential() != "" || r.signed() }

// credential returns the name of a header that may identify a user.
func (r *request) credential() string {
	for name := range r.header {
		if origin.IsCredential(name) && !unshared(name) {
			return name
		}
	}
	return ""
}

// signed reports whether the URL itself holds a secret, and so must not travel.
func (r *request) signed() bool {
	_, query, _ := strings.Cut(r.url, "?")
	return query != "" && origin.HasCredential(query)
}

// unusual lists the headers that reach a shared fetch, and whose effect on an
// origin we do not know.
func (r *request) unusual() (names []string) {
	for name := range r.header {
		if !ecosystem.Harmless(name) && !unshared(name) && !origin.IsCredential(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// asker sums up the unusual headers. It is zero without any.
func (r *request) asker() guid.ID {
	names := r.unusual()
	if names == nil {
		return guid.ID{}
	}
	return guid.Of([]byte(rules.Variant(names, r.header)))
}

// unshared lists the headers that never reach a shared fetch. The cache applies
// conditions and ranges itself, and some origins let the others rewrite a page,
// which would then reach every user.
func unshared(name string) bool {
	switch name {
	case "If-None-Match", "If-Modified-Since", "If-Match", "If-Unmodified-Since", "If-Range", "Range",
		"Connection", "Proxy-Connection", "Keep-Alive", "Te", "Upgrade", "Http2-Settings",
		"Proxy-Authorization", "Host", "Content-Length", "Expect",
		"Forwarded", "X-Real-Ip", "X-Host", "X-Original-Url", "X-Rewrite-Url", "X-Http-Method-Override":
		return true
	}
	return strings.HasPrefix(name, "X-Forwarded-")
}

// forwarded returns a copy of the headers, as the next hop gets them.
func (r *request) forwarded() http.Header {
	h := make(http.Header, len(r.header)+1)
	maps.Copy(h, r.header)
	rules.DropHopByHop(h)
	if r.via != "" {
		h["Via"] = appended(h["Via"], r.via)
	}
	return h
}

// shared returns the request for the whole object, as other users may share it.
func (r *request) shared() *request {
	s := *r
	s.header, s.via = r.forwarded(), ""
	maps.DeleteFunc(s.header, func(name string, _ []string) bool { return unshared(name) || origin.IsCredential(name) })
	return &s
}

// unify makes tools ask a mirror alike, so that an origin which varies by these
// headers still costs one download. Archives are compressed already, a digest is
// that of the plain bytes, and gzip is the coding that we can rewrite.
func (r *request) unify() {
	codings := r.header["Accept-Encoding"]
	switch {
	case r.kind.Download():
		r.header = maps.Clone(r.header)
		delete(r.header, "Accept-Encoding")
		if r.kind == ecosystem.Fixed && r.image.Kind == "" {
			delete(r.header, "Accept")
		}
	case slices.ContainsFunc(slices.Collect(rules.Members(codings)), func(c string) bool { return strings.EqualFold(c, "gzip") }):
		r.header = maps.Clone(r.header)
		r.header["Accept-Encoding"] = []string{"gzip"}
	}
}

var ownHop = regexp.MustCompile(`^1\.1 kringle-[0-9a-f]{8}-\d{1,4}$`)

// disarm keeps a guest's own text from reaching an origin that might echo it
// into the shared cache. Only what chooses among the origin's own variants goes
// on. With an unusual header, a guest that can fetch for itself gets only what is
// cached already.
func (r *request) disarm() {
	if r.unusual() != nil && !r.site.needsMember() {
		r.directives.OnlyIfCached = true
		return
	}
	header := http.Header{"User-Agent": {"kringle"}}
	for _, name := range []string{"Accept", "Accept-Encoding", "Accept-Language"} {
		if values := r.header[name]; values != nil {
			header[name] = values
		}
	}
	for hop := range rules.Members(r.header["Via"]) {
		if ownHop.MatchString(hop) {
			header.Add("Via", hop)
		}
	}
	r.header = header
}
