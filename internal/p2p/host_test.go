package p2p

import (
	"io"
	"strings"
	"testing"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"

	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// plainHost is a Host as programs make them.
func plainHost(t testing.TB, options ...libp2p.Option) host.Host {
	h := must(libp2p.New(append(options, libp2p.ListenAddrStrings("/ip4/127.0.0.1/tcp/0"), libp2p.Transport(tcp.NewTCPTransport))...))
	t.Cleanup(func() { h.Close() })
	return h
}

func onHost(h host.Host, announce ...string) func(*Config) {
	return func(cfg *Config) { cfg.Host, cfg.Listeners = h, must(Listen(nil, nil, announce)) }
}

func foundOn(t *testing.T, h host.Host) *testPeer {
	cfg := Config{Identity: trust.Found(3)}
	onHost(h)(&cfg)
	return run(t, cfg)
}

func TestPeersShareTheirCallersHosts(t *testing.T) {
	ha, hb := plainHost(t), plainHost(t)
	ha.SetStreamHandler("/other", func(s network.Stream) { _, _ = io.Copy(s, s); s.Close() })
	a := foundOn(t, ha)
	b, own := a.add(ring.Member, onHost(hb)), a.add(ring.Member)
	for _, pair := range [][2]*testPeer{{a, b}, {b, own}, {own, a}} {
		pair[0].talkTo(pair[1])
		pair[0].echoThrough(pair[1], 1<<20)
	}
	if err := CheckHost(ha, true); err == nil {
		t.Error("a second peer may run on the Host")
	}

	other := must(hb.NewStream(t.Context(), ha.ID(), "/other"))
	a.stop()
	next(t, b.closed)
	b.Dial(a.self)
	next(t, b.failed)
	must(other.Write([]byte("still here")))
	_ = other.CloseWrite()
	if got := string(must(io.ReadAll(other))); got != "still here" {
		t.Fatalf("the Host's other protocol got %q", got)
	}
	for _, id := range ha.Mux().Protocols() {
		if strings.Contains(string(id), "kringle") || strings.HasSuffix(string(id), "/hop") {
			t.Errorf("%s is left on the Host", id)
		}
	}
	b.talkTo(run(t, a.cfg))
}

func TestHiddenMembersOnTheirCallersHostsAreRelayed(t *testing.T) {
	a := foundOn(t, plainHost(t))
	x, y := a.add(ring.Member, onHost(plainHost(t), nowhere)), a.add(ring.Member, hidden)
	x.awaitRelays(1)
	y.awaitRelays(1)
	y.reach(x)
	x.echoThrough(y, 1<<20)
}

func TestMemberThatCannotBeReachedSaysWhy(t *testing.T) {
	x := found(t).add(ring.Member, onHost(plainHost(t, libp2p.DisableRelay()), nowhere))
	eventually(t, "x says why", func() bool { return strings.Contains(x.Reach().Problem, "no member relays") })
	if x.Reachable() {
		t.Fatal("it counts as reachable")
	}
}

func TestHelloOfAHostIsOfNoUseToAnother(t *testing.T) {
	a := found(t)
	b := a.add(ring.Member, onHost(plainHost(t)))
	c := visit(t, a)
	if err := c.say(visit(t, b).hello); err != nil {
		t.Fatal(err)
	}
	if _, err := expect[*wire.Judgement](c); err == nil {
		t.Fatal("the hello was accepted from another key")
	}
}

func TestHostWithNoCredentialGetsNoStream(t *testing.T) {
	a := found(t)
	a.Handle("any", ring.CacheOnly, func(ring.Caller, ring.Stream) { t.Error("the handler ran") })
	stranger := plainHost(t)
	if err := stranger.Connect(t.Context(), peer.AddrInfo{ID: a.host.ID(), Addrs: parseMultiaddrs(a.Addresses(a.self))}); err != nil {
		t.Fatal(err)
	}
	c := &connection{conn: stranger.Network().ConnsToPeer(a.host.ID())[0]}
	s, err := c.openStream(t.Context(), "any")
	if err == nil {
		_, err = io.ReadAll(s)
	}
	if err == nil {
		t.Fatal("the stream was served")
	}
}
