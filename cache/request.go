package cache

import (
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/cache/internal/rules"
	"github.com/kringle/kringle/guid"
)

// request is a request for an origin's URL, from a client or another peer.
type request struct {
	url        string
	mirror     bool
	key        guid.ID
	image      origin.Image
	header     http.Header // read only
	directives rules.Directives
	// clearance is the closest scope that the asker may be given.
	clearance origin.Scope
	// via is added to Via when the request goes on.
	via string

	// atHome is set once the request may not be passed to a home any more.
	atHome bool
	// adopts says that a neighbour may have been the URL's home before us.
	adopts bool
}

func newRequest(address string, mirror bool, header http.Header, clearance origin.Scope) *request {
	r := &request{url: address, mirror: mirror, header: header, clearance: clearance, directives: rules.OfRequest(header)}
	r.key, r.image = identify(address, mirror)
	if r.image.Digest != "" {
		// Content under its own hash cannot be out of date.
		r.directives = rules.Directives{OnlyIfCached: r.directives.OnlyIfCached}
	}
	return r
}

// identify returns a URL's key. A mirror follows redirects and the proxy does
// not, so they keep apart. A registry's repositories share content by digest.
func identify(address string, mirror bool) (guid.ID, origin.Image) {
	kind, image := "proxy ", origin.Image{}
	if mirror {
		kind, image = "mirror ", origin.ImageOf(address)
	}
	if image.Digest != "" {
		kind, address = image.Kind+" ", image.Registry+" "+image.Digest
	}
	var room [256]byte
	return guid.Of(append(append(room[:0], kind...), address...)), image
}

// canonical spells a URL so that equal ones get the same key.
func canonical(u *url.URL) string {
	usualPort := ":80"
	if u.Scheme == "https" {
		usualPort = ":443"
	}
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), usualPort) + u.RequestURI()
}

// fetchable reports whether u is an absolute web URL without a password.
func fetchable(u *url.URL) bool {
	return (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" && u.User == nil
}

func (r *request) suits(h *objects.Head) bool { return h.Suits(r.clearance, r.header) }

// private reports whether the request carries a cookie or a credential.
func (r *request) private() bool {
	for name := range r.header {
		if origin.IsCredential(name) && !unshared(name) {
			return true
		}
	}
	_, query, _ := strings.Cut(r.url, "?")
	return query != "" && origin.HasCredential(query)
}

// unshared lists the headers that never reach a shared fetch. The cache applies
// conditions and ranges itself, and some origins let the others rewrite a page,
// which would then reach every user.
func unshared(name string) bool {
	switch name {
	case "If-None-Match", "If-Modified-Since", "If-Match", "If-Unmodified-Since", "If-Range", "Range",
		"Connection", "Proxy-Connection", "Proxy-Authorization", "Host", "Content-Length", "Expect",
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
	if r.image.Digest != "" {
		delete(s.header, "Accept-Encoding") // the digest is that of the plain bytes
	}
	return &s
}

var ownHop = regexp.MustCompile(`^1\.1 kringle-[0-9a-f]{8}-\d{1,4}$`)

// disarm keeps a guest's own text from reaching an origin that might echo it
// into the shared cache. Only what chooses among the origin's own variants goes
// on. With an unusual header, the guest gets only what is cached already.
func (r *request) disarm() {
	header := http.Header{"User-Agent": {"kringle"}}
	for name, values := range r.header {
		switch {
		case name == "Accept" || name == "Accept-Encoding" || name == "Accept-Language":
			header[name] = values
		case !origin.Plain(name):
			r.directives.OnlyIfCached = true
			return
		}
	}
	for hop := range rules.Members(r.header["Via"]) {
		if ownHop.MatchString(hop) {
			header.Add("Via", hop)
		}
	}
	r.header = header
}

// packageFile matches the files that package managers never change in place.
var packageFile = regexp.MustCompile(`(\.(deb|udeb|rpm|whl|crate|conda)|/-/[^/]+\.tgz|/@v/v\d+\.\d+\.\d+[^/]*\.(zip|mod|info)|/by-hash/SHA\d+/[0-9a-f]+)$`)

// appended adds to a header's values without touching the original.
func appended(values []string, value string) []string {
	return append(values[:len(values):len(values)], value)
}
