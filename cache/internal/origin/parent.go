package origin

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/net/publicsuffix"
)

const (
	resolveTimeout = 2 * time.Second
	resolveMemory  = 30 * time.Second
	connectTimeout = 30 * time.Second
)

// Resolve returns the addresses of a host name.
type Resolve func(ctx context.Context, host string) ([]netip.Addr, error)

// ResolveDNS is the Resolve of the real network.
func ResolveDNS(ctx context.Context, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

// Parent is the proxy through which origins are reached.
type Parent struct {
	url     *url.URL
	except  []string
	resolve Resolve
	// resolved spares each request the wait where DNS does not answer.
	resolved *lru.Cache[string, resolution]
}

type resolution struct {
	addrs []netip.Addr
	at    time.Time
}

// NewParent takes the domains and address ranges that are reached without it.
func NewParent(u *url.URL, except []string, resolve Resolve) *Parent {
	resolved, _ := lru.New[string, resolution](1024) // fails only for a size below 1
	return &Parent{u, except, resolve, resolved}
}

// pathTo picks the way to an origin. The parent does the dialling, so the guard
// judges the name instead, by all of its addresses.
func (c *Client) pathTo(ctx context.Context, u *url.URL, clearance Scope) (path, error) {
	if c.parent == nil {
		return path{scope: clearance}, nil
	}
	host := strings.ToLower(strings.TrimSuffix(u.Hostname(), "."))
	addrs := c.parent.addressesOf(ctx, host)
	if c.parent.excepts(host, addrs) {
		return path{scope: clearance}, nil
	}
	scope := Public
	if len(addrs) == 0 {
		scope = scopeOfName(host, u.Scheme == "https")
	}
	for _, addr := range addrs {
		scope = max(scope, scopeHere(addr))
	}
	if scope > clearance {
		return path{}, ErrOutOfScope
	}
	return path{viaParent: true, scope: scope}, nil
}

func (p *Parent) addressesOf(ctx context.Context, host string) []netip.Addr {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}
	}
	if known, ok := p.resolved.Get(host); ok && time.Since(known.at) < resolveMemory {
		return known.addrs
	}
	// A client that hangs up must not make a name look unknown.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resolveTimeout)
	defer cancel()
	addrs, _ := p.resolve(ctx, host) // behind a proxy, often only the proxy can resolve
	p.resolved.Add(host, resolution{addrs, time.Now()})
	return addrs
}

// scopeOfName judges a name that only the parent can resolve. It is public only
// where a certificate must prove that the server has a public name.
func scopeOfName(host string, certified bool) Scope {
	top := host[strings.LastIndexByte(host, '.')+1:]
	_, icann := publicsuffix.PublicSuffix(top)
	switch {
	case top == "" || top[0] < 'a', top == "localhost", top == "localdomain":
		return Machine // the parent may read 2130706433 or 0x7f.1 as an address
	case strings.HasPrefix(host, "metadata"), strings.HasPrefix(host, "instance-data"):
		return Machine
	case icann && certified && top != host:
		return Public
	}
	return Site
}

func (p *Parent) excepts(host string, addrs []netip.Addr) bool {
	return slices.ContainsFunc(p.except, func(entry string) bool {
		if network, err := netip.ParsePrefix(entry); err == nil {
			return slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return network.Contains(addr.Unmap()) })
		}
		return strings.HasSuffix("."+host, "."+strings.ToLower(strings.TrimLeft(entry, "*.")))
	})
}

// parentRefused returns nil for a status that opens a tunnel.
func parentRefused(status int) error {
	switch status {
	case http.StatusOK:
		return nil
	case http.StatusProxyAuthRequired:
		return fmt.Errorf("the parent proxy answered %d: put its user and password in the URL of --parent-proxy", status)
	}
	return fmt.Errorf("the parent proxy answered %d", status)
}

// Connect opens a tunnel for an asker of the given clearance.
func (c *Client) Connect(ctx context.Context, address string, clearance Scope) (net.Conn, error) {
	by, err := c.pathTo(ctx, &url.URL{Host: address}, clearance)
	if err != nil {
		return nil, err
	}
	if !by.viaParent {
		return c.connect(ctx, address, clearance)
	}
	u := c.parent.url
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	var conn net.Conn
	conn, err = c.connect(ctx, net.JoinHostPort(u.Hostname(), port), Machine)
	if err != nil {
		return nil, fmt.Errorf("reaching the parent proxy: %w", err)
	}
	if u.Scheme == "https" {
		trust := cmp.Or(c.trust.Clone(), &tls.Config{})
		trust.ServerName = u.Hostname()
		conn = tls.Client(conn, trust)
	}
	if err := c.parent.tunnel(conn, address); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (p *Parent) tunnel(conn net.Conn, address string) error {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if user := p.url.User; user != nil {
		password, _ := user.Password()
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	_ = conn.SetDeadline(time.Now().Add(connectTimeout))
	defer conn.SetDeadline(time.Time{}) //nolint:errcheck // a broken connection fails at its next use
	if err := req.Write(conn); err != nil {
		return err
	}
	resp, err := http.ReadResponse(bufio.NewReader(byteReader{io.LimitReader(conn, MaxHeader)}), req) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return fmt.Errorf("the parent proxy: %w", err)
	}
	return parentRefused(resp.StatusCode)
}

// byteReader keeps a buffer from taking the tunnel's first bytes.
type byteReader struct{ io.Reader }

func (r byteReader) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }
