package p2p

import (
	"bytes"
	"context"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"

	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// nowhere refuses every connection.
const nowhere = "127.0.0.1:1"

// hidden makes a member that nobody can dial, and that cannot punch.
func hidden(cfg *Config) {
	cfg.Listeners = must(Listen([]string{"127.0.0.1:0"}, nil, []string{nowhere}))
	cfg.Dial = new(net.Dialer).DialContext
}

func (p *testPeer) awaitRelays(n int) {
	p.t.Helper()
	eventually(p.t, "the peer has its relays", func() bool { return len(relaysOf(p.address.Load())) == n && p.Reachable() })
}

// reach sends until a message arrives, as the protocols do.
func (p *testPeer) reach(q *testPeer) {
	p.t.Helper()
	eventually(p.t, "a link is up", func() bool { p.Dial(q.self); return p.Connected(q.self) })
	p.talkTo(q)
}

func (p *testPeer) echoThrough(q *testPeer, size int) {
	p.t.Helper()
	q.Handle("echo", ring.CacheOnly, func(_ ring.Caller, s ring.Stream) { _, _ = io.Copy(s, s) })
	s := must(p.Open(p.t.Context(), q.self, "echo"))
	defer s.Close()
	data := bytes.Repeat([]byte("kringle!"), size/8)
	go func() {
		_, _ = s.Write(data)
		_ = s.CloseWrite()
	}()
	if got := must(io.ReadAll(s)); !bytes.Equal(got, data) {
		p.t.Fatalf("got %d bytes of %d", len(got), len(data))
	}
}

func TestHiddenMembersLinkThroughARelayAndOutliveIt(t *testing.T) {
	a := found(t)
	x, y := a.add(ring.Member, hidden), a.add(ring.Member, hidden)
	x.awaitRelays(1)
	y.awaitRelays(1)
	x.reach(y)
	x.echoThrough(y, 4<<20) // libp2p's relays stop at 128 KiB by default.
	if r := x.Reach(); r.Way != ring.Relayed || r.Relays[0] != a.self || r.Relayed[0] != y.self || a.Reach().Way != ring.Direct {
		t.Fatalf("%+v", r)
	}
	if warning := ring.RelayWarning([]ring.Reach{a.Reach(), x.Reach(), y.Reach()}); !strings.Contains(warning, a.self.Short()) {
		t.Fatalf("the warning is %q", warning)
	}
	a.add(ring.CacheOnly).reach(x)

	// The first links of the new member are relayed, and then the others dial it.
	b := a.add(ring.Member)
	b.reach(x)
	b.reach(y)
	x.awaitRelays(2)
	y.awaitRelays(2)
	eventually(t, "x knows both relays of y", func() bool { return len(relaysOf(x.book.get(y.self).record)) == 2 })
	a.stop()
	eventually(t, "x loses y", func() bool { return len(x.closed) > 0 && next(t, x.closed) == y.self })
	x.reach(y)

	b.stop()
	eventually(t, "x knows that it is cut off", func() bool { x.judgeReach(); return !x.Reachable() })
	if r := x.Reach(); r.Way != ring.Unreachable || !strings.Contains(r.Problem, "none of the members that relay") {
		t.Fatalf("%+v", r)
	}
	x.reach(b.restart(true))
	x.awaitRelays(1)
}

func TestMemberThatCanBeDialledKeepsNoRelay(t *testing.T) {
	a := found(t)
	b := a.add(ring.Member, func(cfg *Config) {
		cfg.Listeners = must(Listen([]string{"127.0.0.1:0"}, nil, nil))
		cfg.Listeners.announce = []string{cfg.Listeners.bound[0].multiaddr()}
	})
	eventually(t, "a has dialled back", func() bool { b.mu.Lock(); defer b.mu.Unlock(); return b.checked })
	b.awaitRelays(0)
}

func TestTicketOfAHiddenMemberLeadsToItsRelay(t *testing.T) {
	x := found(t).add(ring.Member, hidden)
	x.awaitRelays(1)
	if _, err := join(t, JoinConfig{Ticket: x.ticket(ring.Member)}); err != nil {
		t.Fatal(err)
	}
}

func TestRelayedLinkBecomesDirectAndLosesNothing(t *testing.T) {
	a := found(t)
	y := a.add(ring.Member, hidden)
	y.awaitRelays(1)
	var open atomic.Bool
	x := a.add(ring.Member, hidden, func(cfg *Config) {
		cfg.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if address == nowhere && open.Load() {
				address = y.hostPort()
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		}
	})
	x.reach(y)
	open.Store(true)
	eventually(t, "only a direct connection is left", func() bool {
		x.talkTo(y)
		y.talkTo(x)
		conns := x.host.Network().ConnsToPeer(y.host.ID())
		return len(conns) == 1 && !isCircuit(conns[0].RemoteMultiaddr())
	})
	if closed := len(x.closed) + len(y.closed); closed > 0 {
		t.Fatal("the change was reported as a loss")
	}
}

func TestRelayServesOnlyItsRing(t *testing.T) {
	a := found(t)
	x := a.add(ring.Member, hidden)
	x.awaitRelays(1)
	at := peer.AddrInfo{ID: a.host.ID(), Addrs: parseMultiaddrs(a.Addresses(a.self))}
	stranger := plainHost(t)
	if _, err := client.Reserve(t.Context(), stranger, at); err == nil || !strings.Contains(err.Error(), "PERMISSION_DENIED") {
		t.Errorf("a stranger's reservation: %v", err)
	}
	err := stranger.Connect(t.Context(), peer.AddrInfo{ID: x.host.ID(), Addrs: parseMultiaddrs([]string{circuitThrough(at.ID)})})
	if err == nil || !strings.Contains(err.Error(), "PERMISSION_DENIED") {
		t.Errorf("a stranger's circuit: %v", err)
	}
	if _, err := client.Reserve(t.Context(), a.add(ring.Guest).host, at); err == nil {
		t.Error("a guest got a reservation")
	}
}

func TestRecordMayHoldAddressesOfLaterReleases(t *testing.T) {
	a := found(t)
	relay := trust.NewKey().Public()
	record := trust.NewKey().SignAddress(1, []string{"/later/1", "/ip4/127.0.0.1/tcp/1", circuitThrough(hostID(relay)), "/p2p/x"})
	a.book.learn(record, false)
	if got := a.Addresses(record.Key.ID()); !slices.Equal(got, record.Multiaddrs[1:2]) {
		t.Errorf("it listens on %q", got)
	}
	if relays := relaysOf(record); len(relays) != 1 || relays[0] != relay.ID() || hostOf(record) != hostID(record.Key) {
		t.Errorf("its relays are %v, and its Host is %v", relays, hostOf(record))
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(circuitThrough(hostID(wire.PublicKey{1})))
	f.Add("/p2p/QmYyQSo1c1Ym7orWxLYvCrM2EmxFTANf8wXmmE7DWjhx5N")
	f.Fuzz(func(t *testing.T, multiaddr string) {
		a := &wire.Address{Multiaddrs: []string{multiaddr}}
		if kinds := len(directAddresses(a)) + len(relaysOf(a)) + len(namedIDs(a, "")); kinds > 1 {
			t.Fatalf("%q is of %d kinds", multiaddr, kinds)
		}
	})
}
