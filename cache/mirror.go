package cache

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/kringle/kringle/cache/internal/ecosystem"
	"github.com/kringle/kringle/cache/internal/origin"
)

// secondHost starts the path of a URL on one of a mirror's other hosts.
const secondHost = "/_kringle/"

// port is a mirror with a port of its own.
type port struct {
	address string
	site    *site
}

// Mirror returns a handler that stands for an upstream from ParseUpstream. From
// now on this peer fetches from there for other peers, even if it is private.
func (c *Cache) Mirror(upstream *url.URL) http.Handler { return c.portHandler(c.portSite(upstream)) }

// ServeMirror serves a Mirror on l, in the background, until Close.
func (c *Cache) ServeMirror(l net.Listener, upstream *url.URL) {
	s := c.portSite(upstream)
	c.mu.Lock()
	c.ports = append(c.ports, port{l.Addr().String(), s})
	c.mu.Unlock()
	c.listen(l, c.portHandler(s))
}

func (c *Cache) portSite(upstream *url.URL) *site {
	m := Mirror{URL: upstream.String()}
	m.addKnown()
	c.origins.Lend(m.URL)
	return &site{Mirror: m, counters: c.countersOf(withoutScheme(m.shown()))}
}

func (c *Cache) portHandler(s *site) http.Handler {
	d := c.newDoor()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := d.arrive(w, r, s)
		x.neighbours = c.portLinks
		clearance, err := d.admit(r)
		switch {
		case err != nil:
			d.fail(x, err)
		case r.Method == http.MethodConnect || r.URL.IsAbs():
			d.fail(x, refusal{http.StatusBadRequest, "this port is a mirror of " + s.shown() + ", not a proxy: ask it for a path"})
		default:
			d.serveSite(x, r.URL.RequestURI(), clearance)
		}
	})
}

// serveSite answers the request for a path below x.site.
func (d *door) serveSite(x *exchange, path string, clearance origin.Scope) {
	address, err := x.site.resolve(path)
	if err == nil && origin.Climbs(x.r.URL) {
		err = refusal{http.StatusBadRequest, "the path leads out of " + x.site.shown()}
	}
	if err != nil {
		d.fail(x, err)
		return
	}
	req := d.take(x, target{url: address, mirror: true, site: x.site}, withoutOwnToken(x.r.Header), clearance)
	req.unify()
	switch bare, _, _ := strings.Cut(path, "?"); {
	case bare == "/v2/":
		d.greet(x, req)
	case bare == tokenPath:
		form, err := tokenForm(x)
		if err != nil {
			d.fail(x, err)
			return
		}
		d.grant(x, req, form)
	case strings.HasSuffix(bare, "/supported") && x.site.checksumDatabase(bare) != "":
		x.w.WriteHeader(http.StatusOK)
	default:
		d.serve(x, req)
	}
}

// resolve returns the URL that a path below the mirror stands for. It leads to
// no host that the operator has not named.
func (s *site) resolve(path string) (string, error) {
	if address := s.checksumDatabase(path); address != "" {
		return address, nil
	}
	rest, second := strings.CutPrefix(path, secondHost)
	if !second && strings.HasPrefix(path, "/") {
		return s.URL + path, nil
	}
	for _, host := range s.Also {
		if below, ok := origin.CutUpstream(rest, withoutScheme(host)); ok && second {
			return host + cmp.Or(below, "/"), nil
		}
	}
	return "", refusal{http.StatusBadRequest, "the path leads out of " + s.shown()}
}

// checksumDatabase returns the URL of a path that go asks of a second host, or "".
func (s *site) checksumDatabase(path string) string {
	name, rest, ok := ecosystem.ChecksumDatabase(path)
	if !ok {
		return ""
	}
	for _, host := range s.Also {
		if u, err := url.Parse(host); err == nil && u.Hostname() == name {
			return host + rest
		}
	}
	return ""
}

func withoutScheme(address string) string {
	if scheme, rest, ok := strings.Cut(address, "://"); ok && !strings.Contains(scheme, "/") {
		return rest
	}
	return address
}

// portLinks leads to this peer's other ports, as far as the client can reach them.
func (c *Cache) portLinks(x *exchange) (links []link) {
	if x.r.Header["X-Forwarded-Proto"] != nil {
		return nil // only this port is known to have a server in front
	}
	known := (&url.URL{Host: x.r.Host}).Hostname()
	for _, p := range c.ownPorts() {
		at, err := netip.ParseAddrPort(p.address)
		if err != nil || at.Addr().IsLoopback() && !clientOf(x.r).IsLoopback() {
			continue
		}
		host := at.Addr().String()
		if at.Addr().IsUnspecified() {
			host = known
		}
		links = append(links, link{p.site.URL, "http://" + net.JoinHostPort(host, strconv.Itoa(int(at.Port())))})
	}
	return links
}

func (c *Cache) ownPorts() []port {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ports
}

// ownURL is the port's URL as this client knows it.
func ownURL(r *http.Request) string {
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}
