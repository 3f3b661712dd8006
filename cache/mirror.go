package cache

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/kringle/kringle/cache/internal/origin"
)

// pasted is what comes along with a URL that was copied from somewhere.
const pasted = " \t\r\n\"'<>"

// ParseUpstream reads the URL that a mirror is to stand for.
func ParseUpstream(text string) (*url.URL, error) {
	u, err := url.Parse(strings.Trim(text, pasted))
	switch {
	case err == nil && u.User != nil:
		return nil, fmt.Errorf("%s has a password, and all that it fetched would be shared: let each client send its own", u.Redacted())
	case err != nil || !fetchable(u) || u.RawQuery != "" || u.Fragment != "":
		return nil, fmt.Errorf("%q is not an upstream: give a URL such as https://registry.npmjs.org, with no query", text)
	}
	return url.Parse(strings.TrimRight(canonical(u), "/?"))
}

type mirror struct{ door }

// Mirror returns a handler that stands for an upstream from ParseUpstream. From
// now on this peer fetches from there for other peers, even if it is private.
func (c *Cache) Mirror(upstream *url.URL) http.Handler { return c.newMirror(upstream) }

func (c *Cache) newMirror(upstream *url.URL) *mirror {
	c.origins.Lend(upstream)
	return &mirror{c.newDoor(upstream.String())}
}

// ServeMirror serves a Mirror on l, in the background, until Close.
func (c *Cache) ServeMirror(l net.Listener, upstream *url.URL) {
	_, port, _ := net.SplitHostPort(l.Addr().String())
	c.mu.Lock()
	c.mirrors[port] = upstream.String()
	c.mu.Unlock()
	m := c.newMirror(upstream)
	m.listen(l, m)
}

func (m *mirror) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch req, err := m.read(r); {
	case err != nil:
		m.fail(w, err)
	case r.URL.Path == "/v2/":
		m.greet(w, r, req)
	case r.URL.Path == tokenPath:
		m.grant(w, r, req)
	default:
		m.serve(w, r, req)
	}
}

func (m *mirror) read(r *http.Request) (*request, error) {
	clearance, err := m.admit(r)
	path := r.URL.RequestURI()
	switch {
	case err != nil:
		return nil, err
	case r.Method == http.MethodConnect || r.URL.IsAbs():
		return nil, refusal{http.StatusBadRequest, "this port is a mirror of " + m.upstream + ", not a proxy: ask it for a path"}
	case !strings.HasPrefix(path, "/") || origin.Climbs(r.URL):
		return nil, refusal{http.StatusBadRequest, "the path leads out of " + m.upstream}
	}
	header := r.Header
	if header.Get("Authorization") == "Bearer "+anonymousToken {
		header = maps.Clone(header)
		delete(header, "Authorization")
	}
	if isNpm(header) && header["Accept-Encoding"] != nil {
		header = maps.Clone(header)
		header["Accept-Encoding"] = []string{"gzip"} // the one coding that we can rewrite
	}
	return m.take(m.upstream+path, header, clearance), nil
}

// ownURL is the mirror's URL as this client knows it.
func ownURL(r *http.Request) string {
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// relink points the links in a response's headers at the mirror.
func (d *door) relink(h http.Header, r *http.Request) {
	if location, ok := strings.CutPrefix(h.Get("Location"), d.upstream+"/"); ok {
		h["Location"] = []string{ownURL(r) + "/" + location}
	}
	if links := h["Link"]; links != nil {
		h["Link"] = []string{strings.ReplaceAll(strings.Join(links, ", "), "<"+d.upstream+"/", "<"+ownURL(r)+"/")}
	}
}
