package p2p

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

func TestJoinerGetsItsRoleAndTheChosenPlace(t *testing.T) {
	a := found(t)
	for _, c := range []struct {
		ticket ring.Role
		guest  bool
		want   ring.Role
	}{{ring.Member, false, ring.Member}, {ring.Member, true, ring.Guest}, {ring.Guest, false, ring.Guest}, {ring.CacheOnly, true, ring.CacheOnly}} {
		id := must(join(t, JoinConfig{Ticket: a.ticket(c.ticket), Guest: c.guest}))
		if id.Role() != c.want || id.Replicas != 3 {
			t.Errorf("%+v: joined as a %v with %d replicas", c, id.Role(), id.Replicas)
		}
		if miss := id.ID().Distance(testPlace).Fraction(); c.want == ring.Member && miss > 1.0/8 {
			t.Errorf("the GUID is %.2f of the ring away from the wanted place", miss)
		}
	}
}

func TestBadTicketsAreRefusedWithTheCause(t *testing.T) {
	a, other := found(t), found(t)
	promoted := a.ticket(ring.ReadOnly)
	promoted.Grant.Role = ring.Member
	revoked := a.ticket(ring.Member)
	if err := a.Ban(trust.TicketBan(wire.BanTicket, revoked.Grant.Serial)); err != nil {
		t.Fatal(err)
	}
	astray := other.ticket(ring.Member)
	astray.Multiaddrs = promoted.Multiaddrs
	for cause, ticket := range map[string]trust.Ticket{
		"expired":       must(a.Invite(ring.Member, time.Now().Add(-time.Minute))),
		"did not issue": promoted,
		"revoked":       revoked,
		"another ring":  astray,
	} {
		if _, err := join(t, JoinConfig{Ticket: ticket}); !errors.Is(err, trust.ErrTicket) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", cause, err)
		}
	}
}

func TestJoinerPassesOverAMemberWhoseClockIsAhead(t *testing.T) {
	a := found(t)
	cfg := JoinConfig{Ticket: a.ticket(ring.Member)}
	c := visit(t, a)
	if err := cfg.checkExpiry(c); err != nil {
		t.Fatal(err)
	}
	c.hello.Clock = time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC).Unix()
	if err := cfg.checkExpiry(c); err == nil || !strings.Contains(err.Error(), "says 2099-01-01") {
		t.Fatal(err)
	}
}

func TestJoinerMayStartBeforeItsSeed(t *testing.T) {
	a := found(t)
	ticket := a.ticket(ring.Member)
	a.stop()
	dials, joined := make(chan struct{}, 1), make(chan error)
	go func() {
		_, err := join(t, JoinConfig{Ticket: ticket, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			defer offer(dials, struct{}{})
			return new(net.Dialer).DialContext(ctx, network, address)
		}})
		joined <- err
	}()
	next(t, dials)
	next(t, dials)
	a.restart(true)
	if err := next(t, joined); err != nil {
		t.Fatal(err)
	}
}

func TestTicketOutlivesItsIssuer(t *testing.T) {
	a := found(t)
	a.add(ring.Member)
	ticket := a.ticket(ring.Guest)
	a.stop()
	if _, err := join(t, JoinConfig{Ticket: ticket}); err != nil {
		t.Fatal(err)
	}
}

// visit connects to p with a new key, and reads its hello.
func visit(t *testing.T, p *testPeer) *connection {
	c := must(must(newVisitor(nil, nil)).visit(t.Context(), p.Addresses(p.self)[0]))
	t.Cleanup(c.close)
	return c
}

func TestHelloNeedsTheRingsCredentialForThatKey(t *testing.T) {
	a, other := found(t), found(t)
	for want, hello := range map[wire.Ruling]*wire.Hello{wire.Forged: visit(t, a).hello, wire.OtherRing: visit(t, other).hello} {
		c := visit(t, a)
		if err := c.say(hello); err != nil {
			t.Fatal(err)
		}
		if _, err := expect[*wire.Judgement](c); !errors.Is(err, refusal(want)) {
			t.Errorf("got %v, want %v", err, refusal(want))
		}
	}
}

func TestPeersLinkOnlyIfTheirVersionsOverlap(t *testing.T) {
	a := found(t)
	complains := func(text string) {
		t.Helper()
		eventually(t, "a complains", func() bool { return strings.Contains(strings.Join(a.complaints.Keys(), ""), text) })
	}
	if err := codec.WriteFrame(visit(t, a).pipe, []byte{1, 0xff}); err != nil {
		t.Fatal(err)
	}
	complains("older release, with wire version 1")

	hello := visit(t, found(t)).hello
	hello.Versions = wire.Versions{Oldest: 90, Latest: 99}
	if err := visit(t, a).say(hello); err != nil {
		t.Fatal(err)
	}
	complains("newer release, which needs wire version 90")

	hello.Versions.Oldest = wire.Spoken.Latest
	c := visit(t, a)
	if err := c.say(hello); err != nil {
		t.Fatal(err)
	}
	if _, err := expect[*wire.Judgement](c); !errors.Is(err, refusal(wire.OtherRing)) {
		t.Fatalf("the hello was not judged: %v", err)
	}
}

func TestOversizedFrameEndsOnlyItsConnection(t *testing.T) {
	a := found(t)
	b := a.add(ring.Member)
	stranger := visit(t, a)
	b.mu.Lock()
	member := b.links[a.self].conn
	b.mu.Unlock()
	for _, c := range []*connection{stranger, member} {
		must(c.Write([]byte{0x7f, 0xff, 0xff, 0xff}))
		_ = c.raw.release()
	}
	if _, err := stranger.hear(); err == nil {
		t.Fatal("the stranger is still heard")
	}
	next(t, b.closed)
	b.talkTo(a)
}

func TestIdleStrangersCannotKeepAJoinerOut(t *testing.T) {
	a := found(t)
	var first net.Conn
	for i := range lobbySize + 20 {
		c := must(net.Dial("tcp", a.hostPort()))
		defer c.Close()
		if i == 0 {
			first = c
		}
	}
	_ = first.SetReadDeadline(time.Now().Add(patience))
	if _, err := io.ReadAll(first); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the oldest stranger was kept")
	}
	a.add(ring.Member)
	a.tcp.lobby.mu.Lock()
	defer a.tcp.lobby.mu.Unlock()
	if len(a.tcp.lobby.waiting) > lobbySize {
		t.Fatalf("%d strangers wait", len(a.tcp.lobby.waiting))
	}
}

type fakeConn struct{ closed bool }

func (c *fakeConn) Close() error { c.closed = true; return nil }

func TestFloodPushesOutOnlyItself(t *testing.T) {
	var b lobby
	honest := new(fakeConn)
	b.enter(honest, netip.MustParseAddr("192.0.2.1"))
	for i := range 2 * lobbySize {
		ip := netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 14: byte(i >> 8), 15: byte(i)})
		b.enter(new(fakeConn), ip)
	}
	if honest.closed || len(b.waiting) != lobbySize {
		t.Fatalf("honest closed: %v; %d wait", honest.closed, len(b.waiting))
	}
}

func TestSecondCopyIsRefusedAndTheFirstUnharmed(t *testing.T) {
	a := found(t)
	b := a.add(ring.Member)
	if err := b.Save(); err != nil {
		t.Fatal(err)
	}
	if err := CheckAlone(t.Context(), b.cfg.Dir, b.cfg.Identity, nil); !errors.Is(err, ErrClone) {
		t.Fatalf("CheckAlone: %v", err)
	}
	clone := run(t, Config{Identity: b.cfg.Identity})
	clone.MeetAll(a.Addresses(a.self))
	if err := next(t, clone.refused); !errors.Is(err, ErrClone) {
		t.Fatal(err)
	}
	a.talkTo(b)
	if got := a.Addresses(b.self); got[0] != b.Addresses(b.self)[0] || len(b.refused) > 0 {
		t.Fatalf("the first copy was harmed: a has it at %q", got)
	}
	b.stop()
	if err := CheckAlone(t.Context(), b.cfg.Dir, b.cfg.Identity, nil); err != nil {
		t.Fatal(err)
	}
}

func TestRestartAfterAPowerCutIsNoSecondCopy(t *testing.T) {
	t.Parallel()
	a := found(t)
	var line cable
	b := a.add(ring.Member, func(cfg *Config) { cfg.Dial = line.dial })
	line.pull()
	again := run(t, Config{Identity: b.cfg.Identity})
	again.book.learn(a.address.Load(), false)
	again.talkTo(a)
}

func TestEvictionSpreadsAndLasts(t *testing.T) {
	a := found(t)
	away, victim := a.add(ring.Member), a.add(ring.Member)
	victim.talkTo(away)
	away.stop()
	if err := a.Ban(wire.Ban{Kind: wire.BanPeer, Subject: victim.self}); err != nil {
		t.Fatal(err)
	}
	if err := next(t, victim.refused); !errors.Is(err, ErrEvicted) {
		t.Fatal(err)
	}
	victim.stop()
	if _, err := New(victim.cfg, victim); !errors.Is(err, ErrEvicted) {
		t.Fatalf("starting the evicted folder: %v", err)
	}

	away = away.restart(true)
	away.talkTo(a)
	if got := next(t, away.evicted); got != victim.self {
		t.Fatalf("evicted %v", got)
	}
	a.stop()
	away = away.restart(true)
	forgetful := run(t, Config{Identity: victim.cfg.Identity})
	forgetful.MeetAll(away.Addresses(away.self))
	if err := next(t, forgetful.refused); !errors.Is(err, ErrEvicted) {
		t.Fatal(err)
	}
}

func TestGuestsWordCountsForNothing(t *testing.T) {
	a := found(t)
	guest := a.add(ring.Guest)
	stray := trust.NewKey().SignAddress(1, []string{"/ip4/127.0.0.1/tcp/1"})
	guest.Send(a.self, &wire.Bans{List: []wire.Ban{{Kind: wire.BanPeer, Subject: a.self}}})
	guest.Send(a.self, &wire.Judgement{Ruling: wire.SecondCopy})
	guest.Send(a.self, stray)
	guest.talkTo(a)
	if len(a.refused) > 0 || len(a.Evictions()) > 0 || len(a.Addresses(stray.Key.ID())) > 0 {
		t.Fatal("a believed a guest")
	}
}
