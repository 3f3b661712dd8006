package origin

import (
	"crypto/tls"
	"crypto/x509"
	"net/url"
	"slices"
	"strings"
)

// Access is what one of the ring's mirrors adds to the requests made for it.
type Access struct {
	hosts []string
	login string
	pools *pools // nil without a CA
}

// NewAccess lends the hosts, of which the first is the upstream. login and ca
// may be empty. The caller closes the result.
func (c *Client) NewAccess(hosts []string, login, ca string) *Access {
	a := &Access{hosts: hosts, login: login}
	if ca == "" {
		return a
	}
	trust := c.trust.Clone()
	if trust == nil {
		trust = &tls.Config{}
	}
	// The usual roots stay, because redirects lead to other people's servers.
	if trust.RootCAs != nil {
		trust.RootCAs = trust.RootCAs.Clone()
	} else {
		trust.RootCAs = systemRoots()
	}
	trust.RootCAs.AppendCertsFromPEM([]byte(ca))
	a.pools = c.newPools(trust)
	return a
}

func systemRoots() *x509.CertPool {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return x509.NewCertPool()
	}
	return roots
}

// Anonymous returns the access without its login.
func (a *Access) Anonymous() *Access {
	if a == nil {
		return nil
	}
	return &Access{hosts: a.hosts, pools: a.pools}
}

// Close closes the idle connections.
func (a *Access) Close() {
	if a != nil && a.pools != nil {
		a.pools.closeIdle()
	}
}

// loginFor returns the login if u is mirrored, and on the upstream's own server.
func (a *Access) loginFor(u *url.URL) string {
	if a == nil || !Below(u, a.hosts) {
		return ""
	}
	if _, same := CutUpstream(a.hosts[0], u.Scheme+"://"+u.Host); !same {
		return ""
	}
	return a.login
}

func (c *Client) poolsFor(a *Access) *pools {
	if a != nil && a.pools != nil {
		return a.pools
	}
	return c.pools
}

// Lend lets other peers fetch below upstream even at a private address.
func (c *Client) Lend(upstream string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mirrored = append(c.mirrored, upstream)
}

func (c *Client) lends(r *Request) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return Below(r.URL, c.mirrored) || r.Access != nil && Below(r.URL, r.Access.hosts)
}

// Below reports whether u lies below one of the upstreams, which end in no slash.
func Below(u *url.URL, upstreams []string) bool {
	address := u.String()
	return !Climbs(u) && slices.ContainsFunc(upstreams, func(upstream string) bool {
		_, ok := CutUpstream(address, upstream)
		return ok
	})
}

// CutUpstream returns the rest of an address that lies below upstream.
func CutUpstream(address, upstream string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(address, upstream)
	return rest, ok && (rest == "" || rest[0] == '/')
}

// Climbs reports whether some server might read the path as leaving its folder.
func Climbs(u *url.URL) bool {
	if !strings.Contains(u.Path, "..") {
		return false
	}
	for segment := range strings.FieldsFuncSeq(u.Path, func(r rune) bool { return strings.ContainsRune(`/\;`, r) }) {
		if segment == ".." {
			return true
		}
	}
	return false
}
