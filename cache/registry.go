package cache

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/cache/internal/rules"
)

// A registry's clients learn from /v2/ where to get tokens. A mirror names
// itself, and hands anonymous clients a token that it takes for none at all.
// Their requests can then be shared, while a login still gets through.
const (
	tokenPath      = "/v2/_kringle/token"
	anonymousToken = "kringle-anonymous"
)

// greet answers /v2/.
func (m *mirror) greet(w http.ResponseWriter, r *http.Request, req *request) {
	resp, challenge, err := m.challenge(req, req.forwarded())
	switch {
	case errors.Is(err, origin.ErrOutOfScope):
		m.fail(w, err)
		return
	case err == nil && challenge == nil && !origin.Failed(resp.Status):
		m.respond(w, r, req, passed(resp, "bypass"))
		return
	case err == nil:
		resp.Body.Close()
	}
	// If the registry is down, the client can still pull what the ring holds.
	m.counters.requests[bypassed].Add(1)
	w.Header().Set("Www-Authenticate", fmt.Sprintf("Bearer realm=%q,service=%q", ownURL(r)+tokenPath, "kringle"))
	w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
	w.WriteHeader(http.StatusUnauthorized)
}

// challenge asks the upstream's /v2/, and returns its Bearer challenge if any.
func (m *mirror) challenge(req *request, header http.Header) (*origin.Response, map[string]string, error) {
	ping := newRequest(m.upstream+"/v2/", true, header, req.clearance)
	resp, body, err := m.open(ping, origin.Request{Header: header}, standInTimeout)
	if err != nil {
		return nil, nil, err
	}
	resp.Body = body
	if challenge, ok := origin.Challenge(resp); ok {
		return resp, challenge, nil
	}
	return resp, nil, nil
}

// grant answers a request for a token. A login goes on to the registry's realm.
func (m *mirror) grant(w http.ResponseWriter, r *http.Request, req *request) {
	if r.Method == http.MethodGet && req.header["Authorization"] == nil {
		m.counters.requests[bypassed].Add(1)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"token":%q,"expires_in":86400}`, anonymousToken)
		return
	}
	if r.Method != http.MethodGet {
		// Clients fall back from OAuth's POST to GET on this status.
		m.fail(w, refusal{http.StatusNotFound, "ask for a token with GET"})
		return
	}
	resp, challenge, err := m.challenge(req, http.Header{"Via": appended(req.header["Via"], m.via[0])})
	if err != nil {
		m.fail(w, err)
		return
	}
	resp.Body.Close()
	realm, err := url.Parse(challenge["realm"])
	if err != nil || !fetchable(realm) || realm.Scheme != "https" && strings.HasPrefix(m.upstream, "https:") {
		m.fail(w, refusal{http.StatusBadGateway, m.upstream + " names no safe place to log in"})
		return
	}
	query := realm.Query()
	for name, values := range r.URL.Query() {
		query[name] = values
	}
	query.Set("service", challenge["service"])
	realm.RawQuery = query.Encode()
	login := newRequest(realm.String(), false, req.header, req.clearance)
	login.via = req.via
	m.pass(w, r, login)
}

// annotateImage states what registries leave unsaid about a 200: content under
// its digest never changes, and a tag may move at any time.
func annotateImage(image origin.Image, h http.Header) {
	switch {
	case image.Digest != "":
		// An anonymous user fetched it, whatever the signed URL's server says.
		for _, name := range []string{"Vary", "Expires", "Age", "Cdn-Cache-Control"} {
			delete(h, name)
		}
		h.Set("Cache-Control", "public, max-age=31536000, immutable")
		h.Set("Docker-Content-Digest", image.Digest)
	case image.IsTag():
		if policy := rules.PolicyOf(http.StatusOK, h, rules.Circumstances{Mirror: true}); !policy.Storable {
			return
		}
		delete(h, "Cdn-Cache-Control")
		h.Set("Cache-Control", "max-age=0")
		h.Set("Vary", "Accept")
		if digest := h.Get("Docker-Content-Digest"); digest != "" && h["Etag"] == nil {
			h.Set("Etag", `"`+digest+`"`)
		}
	}
}

// digestOf returns the digest that a body must have, if one is known.
func digestOf(image origin.Image, head *objects.Head) string {
	switch {
	case head.Status != http.StatusOK:
		return ""
	case image.IsTag() && head.Header["Content-Encoding"] == nil:
		return head.Header.Get("Docker-Content-Digest")
	}
	return image.Digest
}
