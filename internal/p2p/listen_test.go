package p2p

import (
	"errors"
	"net/netip"
	"slices"
	"testing"
)

func TestListenKeepsAPortButInsistsOnlyOnANamedOne(t *testing.T) {
	anyPort := []string{"/ip4/127.0.0.1/tcp/0"}
	first := must(Listen(anyPort, nil, nil))
	second := must(Listen(anyPort, first.Ports(), nil))
	defer second.Close()
	if _, err := Listen([]string{first.bound[0].hostPort()}, nil, nil); !errors.Is(err, ErrPortInUse) {
		t.Fatalf("a named port that is taken: %v", err)
	}
	first.Close()
	again := must(Listen(anyPort, first.Ports(), nil))
	defer again.Close()
	if !slices.Equal(again.Ports(), first.Ports()) {
		t.Fatalf("moved from %v to %v", first.Ports(), again.Ports())
	}
}

func TestAnnounce(t *testing.T) {
	ls := must(Listen(nil, nil, []string{" peer.example:7420\r\n", "/dns4/peer.example/tcp/1", "[2001:db8::1]:2"}))
	want := []string{"/dns/peer.example/tcp/7420", "/dns4/peer.example/tcp/1", "/ip6/2001:db8::1/tcp/2"}
	if got := ls.multiaddrs(nil); !slices.Equal(got, want) {
		t.Errorf("announces %q", got)
	}
	for _, bad := range []string{"", "host", ":1", "0.0.0.0:1", "host:0", "host:65536", "a b:1", "/ip4/192.0.2.1/udp/1", "/ip4/192.0.2.1/tcp/1/ws", "/unix/x"} {
		if _, err := Listen(nil, nil, []string{bad}); err == nil {
			t.Errorf("would announce %q", bad)
		}
	}
}

func TestWildcardStandsForTheMachinesAddresses(t *testing.T) {
	machine := func() (ips []netip.Addr) {
		for _, ip := range []string{"127.0.0.1", "::1", "fe80::1", "2001:db8::1", "169.254.0.9", "192.0.2.1"} {
			ips = append(ips, netip.MustParseAddr(ip))
		}
		return ips
	}
	for e, want := range map[endpoint][]string{
		{"tcp", "::", 1}:       {"/ip4/192.0.2.1/tcp/1", "/ip6/2001:db8::1/tcp/1", "/ip4/127.0.0.1/tcp/1"},
		{"tcp4", "0.0.0.0", 1}: {"/ip4/192.0.2.1/tcp/1", "/ip4/127.0.0.1/tcp/1"},
		{"tcp6", "::", 1}:      {"/ip6/2001:db8::1/tcp/1", "/ip6/::1/tcp/1"},
	} {
		if got := (&Listeners{bound: []endpoint{e}}).multiaddrs(machine); !slices.Equal(got, want) {
			t.Errorf("%v: %q", e, got)
		}
	}
}

func FuzzEndpoint(f *testing.F) {
	for _, seed := range []string{"/ip4/192.0.2.1/tcp/1", "[::1]:2", "/dns6/a.example/tcp/3", "a.example:4"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		e, err := parseEndpoint(text)
		if err != nil || !e.ip().IsValid() {
			return
		}
		if again, err := parseEndpoint(e.multiaddr()); err != nil || again.ip().Unmap() != e.ip().Unmap() || again.port != e.port {
			t.Fatalf("%q became %q, and then %v (%v)", text, e.multiaddr(), again, err)
		}
	})
}
