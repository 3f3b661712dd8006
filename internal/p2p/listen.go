package p2p

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/libp2p/go-reuseport"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/kringle/kringle/internal/wire"
)

// ErrPortInUse reports that a port that the user named is taken.
var ErrPortInUse = errors.New("port in use")

// maxMultiaddr bounds the text of one address.
const maxMultiaddr = 280

// endpoint is a TCP address. An empty host is all interfaces, of both families.
type endpoint struct {
	network, host string
	port          uint16
}

// parseEndpoint reads a TCP multiaddr or HOST:PORT.
func parseEndpoint(text string) (endpoint, error) {
	text = strings.TrimSpace(text)
	bad := fmt.Errorf("%q is not a TCP address: give one like /ip4/0.0.0.0/tcp/7420 or HOST:PORT", text)
	e, hostPort := endpoint{network: "tcp"}, text
	if strings.HasPrefix(text, "/") {
		m, err := ma.NewMultiaddr(text)
		if err != nil || len(m) != 2 || m[1].Code() != ma.P_TCP {
			return e, bad
		}
		if e.network, hostPort, err = manet.DialArgs(m); err != nil {
			return e, bad
		}
	}
	host, portText, err := net.SplitHostPort(hostPort)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil || len(text) > maxMultiaddr || strings.ContainsFunc(host, notInHost) {
		return e, bad
	}
	e.host, e.port = host, uint16(port)
	if e.ip().Is4() {
		e.network = "tcp4"
	}
	return e, nil
}

func notInHost(r rune) bool { return r <= ' ' || r > '~' || r == '/' || r == '%' }

func (e endpoint) hostPort() string { return net.JoinHostPort(e.host, strconv.Itoa(int(e.port))) }

// ip is invalid if the host is a name.
func (e endpoint) ip() netip.Addr {
	ip, _ := netip.ParseAddr(e.host)
	return ip
}

// serves reports whether a bound endpoint takes connections of ip's family, from where ip is.
func (e endpoint) serves(ip netip.Addr) bool {
	if e.ip().IsUnspecified() {
		return e.network == "tcp" || ip.Is4() == (e.network == "tcp4")
	}
	return e.ip().Is4() == ip.Is4() && e.ip().IsLoopback() == ip.IsLoopback()
}

func (e endpoint) multiaddr() string {
	kind := "dns" + strings.TrimPrefix(e.network, "tcp")
	if ip := e.ip(); ip.Is4() {
		kind = "ip4"
	} else if ip.Is6() {
		kind = "ip6"
	}
	return fmt.Sprintf("/%s/%s/tcp/%d", kind, e.host, e.port)
}

// Listeners is the ports that a member listens on.
type Listeners struct {
	open     []net.Listener
	bound    []endpoint
	announce []string
}

// Listen binds every address, or none. Where an address has port 0 it takes the
// port that prefer has in the same place, if that is free. If announce is not
// empty, it is what other peers are told.
func Listen(addresses []string, prefer []uint16, announce []string) (_ *Listeners, err error) {
	ls := &Listeners{}
	defer func() {
		if err != nil {
			ls.Close()
		}
	}()
	if max(len(addresses), len(announce)) > wire.MaxAddresses {
		return nil, fmt.Errorf("give at most %d addresses to listen on or announce", wire.MaxAddresses)
	}
	for _, text := range announce {
		e, err := parseEndpoint(text)
		if err != nil {
			return nil, err
		}
		if e.port == 0 || e.host == "" || e.ip().IsUnspecified() {
			return nil, fmt.Errorf("other peers cannot dial %q: announce the host and port at which they reach this one", text)
		}
		ls.announce = append(ls.announce, e.multiaddr())
	}
	for i, text := range addresses {
		e, err := parseEndpoint(text)
		if err != nil {
			return nil, err
		}
		if e.port == 0 && i < len(prefer) && ls.bind(endpoint{e.network, e.host, prefer[i]}) == nil {
			continue
		}
		if err := ls.bind(e); addressInUse(err) {
			return nil, fmt.Errorf("%w: another program listens on %s; stop it, or name another port with --listen (0 picks a free one)", ErrPortInUse, e.hostPort())
		} else if err != nil {
			return nil, fmt.Errorf("%w; give --listen an address of this machine", err)
		}
	}
	return ls, nil
}

func addressInUse(err error) bool {
	const wsaeaddrinuse = syscall.Errno(10048)
	return errors.Is(err, syscall.EADDRINUSE) || runtime.GOOS == "windows" && errors.Is(err, wsaeaddrinuse)
}

func (ls *Listeners) bind(e endpoint) error {
	l, err := net.Listen(e.network, e.hostPort())
	if err != nil {
		return err
	}
	// Punching dials from this port. Sharing it only now, after the bind, still
	// keeps a second peer from listening on it.
	if raw, err := l.(*net.TCPListener).SyscallConn(); err == nil {
		_ = reuseport.Control(e.network, e.hostPort(), raw)
	}
	at := l.Addr().(*net.TCPAddr).AddrPort()
	e.host, e.port = at.Addr().Unmap().String(), at.Port()
	ls.open, ls.bound = append(ls.open, l), append(ls.bound, e)
	return nil
}

// Ports returns the port of each address that was given to Listen.
func (ls *Listeners) Ports() (ports []uint16) {
	for _, e := range ls.bound {
		ports = append(ports, e.port)
	}
	return ports
}

// Close closes the listeners, if there are any.
func (ls *Listeners) Close() {
	if ls != nil {
		for _, l := range ls.open {
			l.Close()
		}
	}
}

// multiaddrs returns where other peers can dial, given the machine's addresses.
// IPv4 comes before IPv6, and loopback last.
func (ls *Listeners) multiaddrs(machine func() []netip.Addr) []string {
	if len(ls.announce) > 0 {
		return ls.announce
	}
	var all []endpoint
	for _, e := range ls.bound {
		if !e.ip().IsUnspecified() {
			all = append(all, e)
			continue
		}
		for _, ip := range machine() {
			if e.serves(ip) && (ip.IsGlobalUnicast() || ip.IsLoopback() && (ip.Is4() || e.network == "tcp6")) {
				all = append(all, endpoint{host: ip.String(), port: e.port})
			}
		}
	}
	rank := func(e endpoint) int {
		if e.ip().IsLoopback() {
			return 256
		}
		return e.ip().BitLen()
	}
	slices.SortStableFunc(all, func(a, b endpoint) int { return rank(a) - rank(b) })
	var texts []string
	for _, e := range all[:min(len(all), wire.MaxAddresses)] {
		texts = append(texts, e.multiaddr())
	}
	return texts
}

func machineAddresses() (ips []netip.Addr) {
	addrs, _ := net.InterfaceAddrs()
	for _, a := range addrs {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			ips = append(ips, prefix.Addr().Unmap())
		}
	}
	return ips
}
