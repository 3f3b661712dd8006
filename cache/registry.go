package cache

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/kringle/kringle/cache/internal/origin"
)

// A registry's clients learn from /v2/ where to get tokens. A mirror names
// itself, and hands anonymous clients a token that it takes for none at all.
// Their requests can then be shared, while a login still gets through.
const (
	tokenPath      = "/v2/_kringle/token"
	anonymousToken = "kringle-anonymous"
	// basicToken wraps a login for a registry that gives out no tokens.
	basicToken = "kringle-basic-"
	maxForm    = 64 << 10
)

// withoutOwnToken undoes the tokens that grant makes up.
func withoutOwnToken(h http.Header) http.Header {
	token, ours := strings.CutPrefix(h.Get("Authorization"), "Bearer ")
	if !ours || !strings.HasPrefix(token, "kringle-") {
		return h
	}
	h = maps.Clone(h)
	delete(h, "Authorization")
	if login, ok := strings.CutPrefix(token, basicToken); ok {
		h.Set("Authorization", "Basic "+login)
	}
	return h
}

// greet answers /v2/.
func (d *door) greet(x *exchange, req *request) {
	req.alone = true
	a, err := d.answer(x.r, req)
	if errors.Is(err, origin.ErrOutOfScope) || err == nil && !inVain(a, nil) && challengeOf(a) == nil {
		d.finish(x, req, a, err)
		return
	}
	// If the registry is down, the client can still pull what the ring holds.
	a.close()
	d.challenge(x)
}

// challenge sends a client to this port for its token.
func (d *door) challenge(x *exchange) {
	x.w.Header().Set("Www-Authenticate", fmt.Sprintf("Bearer realm=%q,service=%q", ownURL(x.r)+x.prefix+tokenPath, "kringle"))
	x.w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
	x.w.WriteHeader(http.StatusUnauthorized)
}

func challengeOf(a *answer) map[string]string {
	parameters, ok := origin.Challenge(&origin.Response{Status: a.head.Status, Header: a.head.Header})
	if !ok {
		return nil
	}
	return parameters
}

// tokenForm returns the parameters of a request for a token, by GET or OAuth's POST.
func tokenForm(x *exchange) (url.Values, error) {
	x.r.Body = http.MaxBytesReader(x.w, x.r.Body, maxForm)
	if err := x.r.ParseForm(); err != nil {
		return nil, refusal{http.StatusBadRequest, "the request for a token is malformed"}
	}
	return x.r.Form, nil
}

func sendToken(x *exchange, token string, seconds int) {
	x.w.Header().Set("Content-Type", "application/json")
	x.w.Header().Set("Cache-Control", "no-store")
	_, _ = x.w.Write(marshal(map[string]any{"token": token, "access_token": token, "expires_in": seconds}))
}

// grant answers a request for a token. A login goes on to the registry's realm.
// While that is down, its user gets what anyone may have.
func (d *door) grant(x *exchange, req *request, form url.Values) {
	login := req.header.Get("Authorization")
	if x.r.Method == http.MethodGet && login == "" {
		sendToken(x, anonymousToken, 86400)
		return
	}
	ping := newRequest(target{url: req.site.URL + "/v2/", mirror: true, site: req.site}, http.Header{"Via": req.header["Via"]}, req.clearance)
	ping.via, ping.alone = req.via, true
	greeting, err := d.get(x.r.Context(), ping)
	defer greeting.close()
	if err != nil || greeting.failed {
		sendToken(x, anonymousToken, 60)
		return
	}
	challenge := challengeOf(greeting)
	if challenge == nil {
		if basic, ok := strings.CutPrefix(login, "Basic "); ok {
			sendToken(x, basicToken+basic, 86400)
		} else {
			d.fail(x, refusal{http.StatusNotFound, "ask for a token with GET"}) // clients fall back on this status
		}
		return
	}
	a, err := d.logIn(x.r, req, challenge, form)
	if _, refused := errors.AsType[refusal](err); !refused && inVain(a, err) {
		a.close()
		sendToken(x, anonymousToken, 60)
		return
	}
	d.finish(x, req, a, err)
}

func (d *door) logIn(r *http.Request, req *request, challenge map[string]string, form url.Values) (*answer, error) {
	realm, err := url.Parse(challenge["realm"])
	if err != nil || !fetchable(realm) || realm.Scheme != "https" && strings.HasPrefix(req.site.URL, "https:") {
		return nil, refusal{http.StatusBadGateway, "the registry names no safe place to log in"}
	}
	form.Set("service", challenge["service"])
	r = r.Clone(r.Context())
	if r.Method == http.MethodGet {
		query := realm.Query()
		maps.Copy(query, form)
		realm.RawQuery = query.Encode()
	} else {
		body := form.Encode()
		r.Body, r.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
	}
	return d.pass(r, req.at(target{url: realm.String(), site: req.site}))
}
