package main

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/internal/access"
	"github.com/kringle/kringle/internal/tokens"
	"github.com/kringle/kringle/server/api"
	"github.com/kringle/kringle/server/metrics"
)

// service is one part of "peer up". All but Name are optional.
type service struct {
	Name string
	// Flags are added to "peer up". Each gets a variable, and is remembered.
	Flags []cli.Flag
	// NodeFlags are like Flags, but it is the node that remembers them.
	NodeFlags []cli.Flag
	// Ports names the Flags whose values are HOST:PORT or HOST:PORT=MORE. They
	// are tried first, so that a peer does not join a ring only to exit.
	Ports []string
	// Check refuses bad flags before anything is created.
	Check func(c *cli.Context) error
	// Configure sets the service's part of the node's settings.
	Configure func(c *cli.Context, cfg *dht.Config)
	// Start is called once the node runs, perhaps before it is ready.
	Start func(c *cli.Context, p *running) error
	// TestnetFlags are given to each peer of a testnet.
	TestnetFlags []string
	// Demo is the service's part in the tour of "peer testnet".
	Demo func(d *demo) error
}

// services start in this order, and stop in the reverse.
func services() []service {
	return []service{networkService(), placementService(), cacheService(), coordService(), redisService(), monitoringService()}
}

// running is the peer of "peer up", as its services see it.
type running struct {
	Node *dht.Node
	// URL is where this machine reaches the API.
	Dir, Token, URL string
	Log             *slog.Logger
	API             *api.Server
	// Metrics is filled in by each service that has some.
	Metrics metrics.Sources

	services  []service
	settings  *settings
	authority *access.Authority
	// givenToken is to become the token of a new folder.
	givenToken string
	// tokens is nil on a guest.
	tokens *tokens.Registry
	banner banner
	stops  []func()
}

// OnStop has f called before the node stops, the last added first.
func (p *running) OnStop(f func()) { p.stops = append(p.stops, f) }

// Show adds a line to what "peer up" prints once the peer is ready.
func (p *running) Show(label, text string) { p.banner.add(label, text) }

// Listen opens a service's port, and shows its address in the peer's status. For
// port 0 it takes the one that it had last time, if that is free.
func (p *running) Listen(name, address string) (net.Listener, error) {
	host, port, err := splitAddress(name, address)
	if err != nil {
		return nil, err
	}
	last := p.settings.Ports[name]
	ln, err := listenAt(name, host, cmp.Or(port, last))
	if err != nil && port == 0 && last != 0 {
		ln, err = listenAt(name, host, 0)
	}
	if err != nil {
		return nil, err
	}
	if port == 0 {
		p.settings.Ports[name] = ln.Addr().(*net.TCPAddr).Port
	}
	p.OnStop(func() { ln.Close() })
	p.Node.SetService(name, ln.Addr().String())
	return ln, nil
}

// ListenTLS is Listen, with TLS if the address is beyond loopback.
func (p *running) ListenTLS(name, address string) (net.Listener, error) {
	ln, err := p.Listen(name, address)
	if err != nil || access.Loopback(ln.Addr().String()) {
		return ln, err
	}
	return tls.NewListener(ln, p.authority.Server(p.tokens.Authority)), nil
}

func splitAddress(name, address string) (host string, port int, err error) {
	host, digits, err := net.SplitHostPort(strings.TrimSpace(address))
	n, portErr := strconv.ParseUint(digits, 10, 16)
	if err != nil || portErr != nil {
		return "", 0, usageErrorf("%s: %q is not HOST:PORT, such as 127.0.0.1:8080; port 0 picks a free one", flagOf(name), address)
	}
	return host, int(n), nil
}

func listenAt(name, host string, port int) (net.Listener, error) {
	network := "tcp"
	if ip := net.ParseIP(host); ip.To4() != nil {
		// Or 0.0.0.0 would open IPv6 too, and be shown as [::].
		network = "tcp4"
	}
	ln, err := net.Listen(network, net.JoinHostPort(host, strconv.Itoa(port)))
	if err != nil {
		return nil, fmt.Errorf("%w; give %s another address, or port 0 for any that is free", err, flagOf(name))
	}
	return ln, nil
}

// flagOf returns the flag of a listener, such as --mirror for "mirror URL".
func flagOf(name string) string {
	flag, _, _ := strings.Cut(name, " ")
	return "--" + flag
}

// checkPorts tries each port that a flag names.
func (p *running) checkPorts() error {
	names := []string{"api"}
	for _, s := range p.services {
		names = append(names, s.Ports...)
	}
	for _, name := range names {
		for _, value := range p.settings.Flags[name] {
			address, _, _ := strings.Cut(value, "=")
			host, port, err := splitAddress(name, address)
			if err != nil {
				return err
			}
			ln, err := listenAt(name, host, port)
			if err != nil {
				return err
			}
			ln.Close()
		}
	}
	return nil
}

// banner is lines of a label and a text.
type banner [][2]string

func (b *banner) add(label, text string) { *b = append(*b, [2]string{label, text}) }
