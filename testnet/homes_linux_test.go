package testnet_test

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/testnet"
)

// A gateway is what stands between a peer and the others: the rule that its router
// applies to packets on their way out.
type gateway string

const (
	noGateway gateway = ""
	// firewall lets connections out and none in, and changes no address.
	firewall gateway = "accept"
	// keepsPorts is a NAT that keeps the port if it can, as most home routers do.
	keepsPorts gateway = "masquerade"
	// randomPorts is a NAT that draws a port for each connection.
	randomPorts gateway = "masquerade fully-random"
)

// homes is a lan in which a peer may have a router of its own. All homes behind
// NAT use the same range, and the same address in it. Callers reach each peer's
// API over a cable that leads nowhere else.
type homes struct{ *lan }

// router returns the number of the namespace of peer n's router.
func router(n int) int { return 100 + n }

func newHomes(t *testing.T, gateways ...gateway) homes {
	if _, err := exec.LookPath("nft"); err != nil {
		t.Skip("needs nft")
	}
	h := homes{newLAN(t, 0)}
	h.run(exec.Command("nft", "-f", "-"), `table ip sealed {
		chain forward { type filter hook forward priority 0; iifname "api*" drop; oifname "api*" drop; }
	}`)
	for i, g := range gateways {
		n := i + 1
		h.addHost(n)
		h.cable(0, fmt.Sprint("api", n), n, "api", fmt.Sprintf("10.8.%d", n))
		if g == noGateway {
			h.connect(n, n)
		} else {
			h.addRouter(n, g)
		}
	}
	return h
}

func (h homes) addRouter(n int, g gateway) {
	r, inner := router(n), "192.168.1"
	h.addHost(r)
	h.connect(r, n)
	if g == firewall {
		inner = fmt.Sprintf("10.7.%d", n)
		h.ip(0, "route add %s.0/24 via %s", inner, address(n))
	}
	h.cable(r, "home", n, "eth0", inner)
	h.ip(n, "route add default via %s.1", inner)
	h.run(h.inside(r, "nft", "-f", "-"), `table ip home {
		chain out { type nat hook postrouting priority 100; oifname "eth0" %s; }
		chain input { type filter hook input priority 0; iifname "eth0" drop; }
		chain forward { type filter hook forward priority 0; ct status dnat accept; ct state invalid drop; iifname "eth0" ct state new drop; }
	}`, g)
	// A mapping that is unused for seven seconds is forgotten for good.
	h.run(h.inside(r, "sh", "-e"), `cd /proc/sys/net
		echo 1 >ipv4/ip_forward
		echo 7 >netfilter/nf_conntrack_tcp_timeout_established
		echo 0 >netfilter/nf_conntrack_tcp_loose`)
}

// renumber gives a home another outside address, which ends its mappings.
func (h homes) renumber(n, host int) {
	h.ip(router(n), "addr flush dev eth0\naddr add 10.9.%[1]d.%[2]d/24 dev eth0\nroute add default via 10.9.%[1]d.1", n, host)
}

// start runs a ring with no flag that concerns its links.
func (h homes) start(peers int) (*testnet.Processes, context.Context) {
	return startRing(h.T, testnet.ProcessConfig{
		Peers:   peers,
		Listen:  func(int) string { return "/ip4/0.0.0.0/tcp/7420" },
		Flags:   func(n int) []string { return []string{"--api", fmt.Sprintf("10.8.%d.2:7421", n)} },
		Command: h.command,
	})
}

// awaitLinks waits until the links of each running peer are as wanted. A peer is
// described by the number of its relays, of its punched and of its relayed links.
func awaitLinks(ctx context.Context, t *testing.T, r *testnet.Processes, want string) {
	t.Helper()
	var got []string
	for began := time.Now(); strings.Join(got, " ") != want; time.Sleep(100 * time.Millisecond) {
		if ctx.Err() != nil || time.Since(began) > 90*time.Second {
			t.Fatalf("the links are %q, and not %q", got, want)
		}
		got = nil
		for _, n := range r.Running() {
			s, _ := r.Client(n).Status(ctx)
			got = append(got, describe(s.Reach))
		}
	}
}

func describe(r ring.Reach) string {
	return fmt.Sprintf("%s:%d/%d/%d", r.Way, len(r.Relays), len(r.Punched), len(r.Relayed))
}
