package cache

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/kringle/kringle/cache/internal/ecosystem"
	"github.com/kringle/kringle/cache/internal/origin"
)

// mirrors serves all of the ring's mirrors on one port.
type mirrors struct{ door }

// Mirrors returns a handler that serves each of the ring's mirrors under /NAME/.
func (c *Cache) Mirrors() http.Handler { return &mirrors{c.newDoor()} }

// ServeMirrors serves Mirrors on l, in the background, until Close.
func (c *Cache) ServeMirrors(l net.Listener) {
	c.mu.Lock()
	c.sharedPort = l.Addr().String()
	c.mu.Unlock()
	c.listen(l, c.Mirrors())
}

func (m *mirrors) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := m.arrive(w, r, m.unnamed)
	clearance, err := m.admit(r)
	if err == nil {
		err = m.route(x, clearance)
	}
	if err != nil {
		m.fail(x, err)
	}
}

// route returns an error only if it has not answered.
func (m *mirrors) route(x *exchange, clearance origin.Scope) error {
	r := x.r
	switch {
	case r.Method == http.MethodConnect:
		return refusal{http.StatusBadRequest, "this port serves mirrors, and is no proxy: see `peer mirror env`"}
	case r.URL.IsAbs():
		return m.routeApt(x, clearance)
	case r.URL.Path == "/v2/":
		m.greetAll(x)
		return nil
	case r.URL.Path == tokenPath:
		return m.routeToken(x, clearance)
	}
	name, path := splitMirrorPath(r.URL.RequestURI())
	if err := m.enter(x, name); err != nil {
		return err
	}
	m.serveSite(x, path, clearance)
	return nil
}

// splitMirrorPath reads /NAME/PATH, or /v2/NAME/PATH: to some clients a
// registry's URL has no path, so the mirror's name starts the image's.
func splitMirrorPath(path string) (name, rest string) {
	path, image := strings.CutPrefix(path, "/v2/")
	name, rest, _ = strings.Cut(strings.TrimPrefix(path, "/"), "/")
	if image {
		return name, "/v2/" + rest
	}
	return name, "/" + rest
}

// enter sets the exchange's mirror, if this client may use it.
func (m *mirrors) enter(x *exchange, name string) error {
	s := m.findSite(x.r.Context(), strings.ToLower(name))
	if s == nil {
		return refusal{http.StatusNotFound, fmt.Sprintf("the ring has no mirror %.64q: see `peer mirror list`, and `peer mirror add`", name)}
	}
	x.site, x.prefix, x.neighbours = s, "/"+s.Name, m.links
	return m.mayUse(x.r, s)
}

func (m *mirrors) mayUse(r *http.Request, s *site) error {
	switch {
	case !s.opensTo(m.ring.Role()):
		return refusal{http.StatusForbidden, "the mirror " + s.Name + " has a login, so it is closed to cache-only guests; add it with --share-with-all, or join with another ticket"}
	case s.restricted() && !isLocal(r):
		return refusal{http.StatusForbidden, "the mirror " + s.Name + " has a login, so it serves only clients on loopback; add it with --share-with-all, or run a guest on that machine"}
	}
	return nil
}

// isLocal reports whether a client on loopback asks for itself: it is no proxy,
// nor a browser that takes this port for another site.
func isLocal(r *http.Request) bool {
	relayed := r.Header["Via"] != nil || r.Header["Forwarded"] != nil || r.Header["X-Forwarded-For"] != nil
	return clientOf(r).IsLoopback() && !relayed && (r.URL.IsAbs() || isLoopbackName((&url.URL{Host: r.Host}).Hostname()))
}

func isLoopbackName(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && (addr.IsLoopback() || addr.IsUnspecified())
}

// routeApt is a proxy for the hosts of apt's mirrors, so that no source changes.
func (m *mirrors) routeApt(x *exchange, clearance origin.Scope) error {
	asked := withoutScheme(canonical(x.r.URL))
	for _, s := range m.allSites(x.r.Context()) {
		for _, host := range s.hosts() {
			rest, ok := origin.CutUpstream(asked, withoutScheme(host))
			if !ok || s.Tool != ecosystem.Apt || origin.Climbs(x.r.URL) {
				continue
			}
			if err := m.mayUse(x.r, s); err != nil {
				return err
			}
			req := m.take(x, target{url: host + rest, mirror: true, site: s}, x.r.Header, clearance)
			req.unify()
			m.serve(x, req)
			return nil
		}
	}
	return refusal{http.StatusBadRequest, "this port serves mirrors, and is a proxy only for those of apt: ask it for /NAME/PATH, or start with --proxy"}
}

// greetAll answers /v2/, before the client has said which registry it means.
func (m *mirrors) greetAll(x *exchange) {
	if x.r.Header["Authorization"] == nil {
		m.challenge(x)
	}
}

// routeToken finds the registry in the scope, as in repository:NAME/IMAGE:pull.
func (m *mirrors) routeToken(x *exchange, clearance origin.Scope) error {
	form, err := tokenForm(x)
	if err != nil {
		return err
	}
	repository, scoped := strings.CutPrefix(form.Get("scope"), "repository:")
	if !scoped {
		sendToken(x, anonymousToken, 60)
		return nil
	}
	name, _, _ := strings.Cut(repository, "/")
	if err := m.enter(x, name); err != nil {
		return err
	}
	for i, scope := range form["scope"] {
		form["scope"][i] = strings.ReplaceAll(scope, "repository:"+name+"/", "repository:")
	}
	m.grant(x, m.take(x, target{url: x.site.URL + tokenPath, mirror: true, site: x.site}, x.r.Header, clearance), form)
	return nil
}

// links leads to the ring's other mirrors that this client may use.
func (m *mirrors) links(x *exchange) (links []link) {
	for _, s := range *m.sites.Load() {
		if m.mayUse(x.r, s) == nil {
			links = append(links, link{s.URL, ownURL(x.r) + "/" + s.Name})
		}
	}
	return links
}
