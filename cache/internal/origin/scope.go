package origin

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/kringle/kringle/internal/budget"
)

// Scope says how close to this peer an address is, and so how close an asker
// must be to get what came from it.
type Scope uint8

const (
	// Public addresses are fetched for anyone, peers on other machines too.
	Public Scope = iota
	// Site addresses are private. They are fetched for this peer's clients.
	Site
	// Machine addresses are loopback or link-local. They are fetched for
	// clients and peers on this machine.
	Machine
)

// ErrOutOfScope reports an address that the asker may not reach through us.
var ErrOutOfScope = errors.New("this peer does not lend its loopback, link-local or private addresses to other machines")

var (
	// Clouds serve a machine's own credentials at these, besides link-local.
	machineRanges = prefixes("0.0.0.0/8", "100.100.100.200/32", "168.63.129.16/32", "192.0.0.0/24", "fd00:ec2::/32", "::/96")
	siteRanges    = prefixes("100.64.0.0/10", "198.18.0.0/15", "240.0.0.0/4", "fec0::/10", "64:ff9b:1::/48", "2002::/16", "2001::/32")
	nat64         = netip.MustParsePrefix("64:ff9b::/96")
)

func prefixes(texts ...string) (list []netip.Prefix) {
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

// ScopeOf classifies an address.
func ScopeOf(addr netip.Addr) Scope {
	addr = addr.Unmap().WithZone("")
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	holds := func(p netip.Prefix) bool { return p.Contains(addr) }
	switch {
	case !addr.IsGlobalUnicast(), slices.ContainsFunc(machineRanges, holds):
		return Machine
	case addr.IsPrivate(), slices.ContainsFunc(siteRanges, holds):
		return Site
	}
	return Public
}

// scopeHere is ScopeOf, except that this machine's own public addresses are
// private: a connection to them from here passes no firewall.
func scopeHere(addr netip.Addr) Scope {
	if scope := ScopeOf(addr); scope != Public {
		return scope
	}
	own, _ := net.InterfaceAddrs()
	for _, a := range own {
		if network, ok := a.(*net.IPNet); ok && network.IP.Equal(addr.AsSlice()) {
			return Site
		}
	}
	return Public
}

// Dial connects to a host and port. It must call check with each address that
// it is about to try, and skip those that check refuses.
type Dial func(ctx context.Context, address string, check func(netip.Addr) error) (net.Conn, error)

// DialTCP is the Dial of the real network. It checks the address at the
// socket, so a name that resolves differently the second time gains nothing.
func DialTCP(ctx context.Context, address string, check func(netip.Addr) error) (net.Conn, error) {
	dialer := net.Dialer{Timeout: 10 * time.Second, Control: func(_, resolved string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(resolved)
		if err != nil {
			return err
		}
		return check(target.Addr())
	}}
	return dialer.DialContext(ctx, "tcp", address)
}

// connect opens a connection for an asker of the given clearance.
func (c *Client) connect(ctx context.Context, address string, clearance Scope) (*scopedConn, error) {
	conn, err := c.dial(ctx, address, func(addr netip.Addr) error {
		if scopeHere(addr) > clearance {
			return ErrOutOfScope
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	budget.Cache.Add(1)
	remote, _ := netip.ParseAddrPort(conn.RemoteAddr().String()) // no address counts as Machine
	return &scopedConn{Counted(conn), scopeHere(remote.Addr())}, nil
}

// scopedConn remembers its scope for the requests that reuse it.
type scopedConn struct {
	*CountedConn
	scope Scope
}

// CountedConn returns its descriptor to the budget when it is closed.
type CountedConn struct {
	net.Conn
	release func()
}

// Counted wraps a connection that the cache's budget counts already.
func Counted(conn net.Conn) *CountedConn {
	return &CountedConn{conn, sync.OnceFunc(budget.Cache.Release)}
}

// Close may be called more than once.
func (c *CountedConn) Close() error {
	defer c.release()
	return c.Conn.Close()
}

// CloseWrite ends the sending half, if the connection has halves.
func (c *CountedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
