package cache

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/kringle/kringle/cache/internal/ecosystem"
	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/cache/internal/rules"
	"github.com/kringle/kringle/guid"
)

// target is what a request asks for.
type target struct {
	url string
	// mirror says that redirects are followed. site is never nil, and has a name
	// only for one of the ring's mirrors.
	mirror bool
	site   *site
	// head asks for the origin's answer to a HEAD, which is kept apart.
	head bool
}

// request is a request for an origin's URL, from a client or another peer.
type request struct {
	target
	key        guid.ID
	image      origin.Image
	kind       ecosystem.Kind
	header     http.Header // read only
	directives rules.Directives
	// clearance is the closest scope that the asker may be given.
	clearance origin.Scope
	// via is added to Via when the request goes on.
	via string
	// interim, if set, gets the origin's 1xx responses.
	interim func(status int, header http.Header)
	// exact says that no guessed lifetime will do: a package manager checks one
	// file against another.
	exact bool

	// peek wants no body. lastResort wants any copy that may stand in, and never
	// asks the origin.
	peek, lastResort bool
	// alone keeps the request out of others' flights.
	alone bool
	// atHome is set once the request may not be passed to a home any more.
	atHome bool
	// adopts says that a neighbour may have been the URL's home before us.
	adopts bool
	// doubted says that the home has found the origin silent.
	doubted bool
}

func newRequest(t target, header http.Header, clearance origin.Scope) *request {
	r := request{header: header, clearance: clearance, directives: rules.OfRequest(header), exact: ecosystem.IsClient(header)}
	return r.at(t)
}

// at returns the same request for another target.
func (r request) at(t target) *request {
	r.target, r.kind = t, ecosystem.KindOf(t.url)
	r.key, r.image = t.identify()
	if r.image.Digest != "" {
		// Content under its own hash cannot be out of date.
		r.kind, r.directives = ecosystem.Fixed, rules.Directives{OnlyIfCached: r.directives.OnlyIfCached}
	} else if r.image.Kind != "" {
		r.kind = ecosystem.Index
	}
	return &r
}

// withHead returns the request for the answer to a HEAD, or to a GET.
func (r *request) withHead(head bool) *request {
	t := r.target
	t.head = head
	return r.at(t)
}

// identify returns a target's key. A mirror follows redirects and the proxy does
// not, so they keep apart, as does all that a mirror's login fetched. A registry's
// repositories share content by digest.
func (t target) identify() (guid.ID, origin.Image) {
	kind, address, image := "proxy ", t.url, origin.Image{}
	if t.mirror {
		kind, image = "mirror ", origin.ImageOf(address)
	}
	switch {
	case image.Digest != "" && !t.head:
		kind, address = image.Kind+" ", image.Registry+" "+image.Digest
	case image.IsTag():
		address, _, _ = strings.Cut(address, "?") // containerd adds ?ns=
	}
	address = origin.UpperEscapes(address)
	if t.head {
		kind = "head " + kind
	}
	if t.site.HasLogin {
		kind = "login " + t.site.Name + " " + kind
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

// suits reports whether a response may go to this asker, freshness aside.
func (r *request) suits(h *objects.Head) bool {
	if h.Scope > r.clearance || h.Policy.AskEach && h.Asker != r.asker() {
		return false
	}
	// Any client can read a body that is not compressed.
	plain := r.lastResort && slices.Equal(h.Policy.Vary, []string{"Accept-Encoding"}) && h.Header["Content-Encoding"] == nil
	return plain || h.Policy.Selects(h.Variant, h.Header, r.header)
}

// appended adds to a header's values without touching the original.
func appended(values []string, value string) []string {
	return append(values[:len(values):len(values)], value)
}
