package p2p

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

func TestMessagesOfAllSizesArriveInOrder(t *testing.T) {
	a := found(t)
	b := a.add(ring.Member)
	sizes := []int{0, 1, readBuffer - 9, readBuffer, pageSize, 1 << 20, 3, wire.MaxFrame - 16, 5}
	data := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, sizes[i]) }
	a.Send(b.self, &wire.Letter{Data: make([]byte, wire.MaxFrame)}) // Dropped, and the link goes on.
	for i := range sizes {
		a.Send(b.self, &wire.Letter{Process: strconv.Itoa(i), Data: data(i)})
	}
	a.Flush()
	for i := range sizes {
		got := next(t, b.inbox).m.(*wire.Letter)
		if got.Process != strconv.Itoa(i) || !bytes.Equal(got.Data, data(i)) {
			t.Fatalf("message %d came as %q, with %d bytes", i, got.Process, len(got.Data))
		}
	}
}

func TestSlowReaderGetsAFullQueueAndTheRestIsDropped(t *testing.T) {
	a := found(t)
	b := a.add(ring.Member)
	const sent = maxQueued>>20 + 8
	m := &wire.Letter{Data: make([]byte, 1<<20)}
	for range sent {
		a.Send(b.self, m)
	}
	if dropped := a.load.dropped.Load(); dropped > 8 {
		t.Fatalf("dropped %d of %d", dropped, sent)
	}
	for range 4 * sent {
		a.send(b.self, m)
	}
	dropped := int(a.load.dropped.Load())
	if dropped < sent {
		t.Fatalf("dropped only %d, so a queue is not bounded", dropped)
	}
	for range 5*sent - dropped {
		next(t, b.inbox)
	}
	a.talkTo(b)
}

func TestEntriesLeaveRoomForRequests(t *testing.T) {
	a := found(t)
	b := a.add(ring.Member)
	a.talkTo(b)
	// Nothing is written before the flush.
	value := make([]byte, 1<<20)
	for range maxQueued >> 20 {
		a.Send(b.self, &wire.Raft{Type: raftpb.MsgApp, Entries: []*raftpb.Entry{{Data: value}}})
	}
	const requests = 24
	for range requests {
		a.Send(b.self, &wire.Request{Op: wire.Op{Op: kv.Op{Kind: kv.Put, Key: "k", Value: value}}})
	}
	a.send(b.self, &wire.Letter{})
	var got int
	for last := false; !last; {
		switch next(t, b.inbox).m.(type) {
		case *wire.Request:
			got++
		case *wire.Letter:
			last = true
		}
	}
	if got != requests {
		t.Fatalf("%d of %d requests came", got, requests)
	}
}

func TestSmallMessagesOutlastAFullSocket(t *testing.T) {
	a := found(t)
	b := a.add(ring.Member)
	const sent = 4000 // Their 20 MB overflow the kernel's buffers, and fit the queue.
	for i := range sent {
		a.send(b.self, &wire.Letter{Process: strconv.Itoa(i), Data: make([]byte, 5000)})
	}
	for i := range sent {
		if got := next(t, b.inbox).m.(*wire.Letter).Process; got != strconv.Itoa(i) {
			t.Fatalf("message %s came in place of %d", got, i)
		}
	}
}

func TestSlowMessageIsASignOfLifeBeforeItEnds(t *testing.T) {
	a := found(t)
	b := a.add(ring.Member)
	c := must(b.await(t.Context(), a.self))
	must(c.Write(codec.AppendHeader(nil, wire.MaxFrame)))
	eventually(t, "a hears of progress", func() bool {
		must(c.Write(make([]byte, 4<<10)))
		_ = c.raw.release()
		return len(a.progress) > 0
	})
}

func TestCrossedDialsLoseNothing(t *testing.T) {
	a := found(t)
	b := a.add(ring.Member)
	for range 5 {
		b.stop()
		a, b = a.restart(true), b.restart(true)
		a.send(b.self, &wire.Letter{})
		b.send(a.self, &wire.Letter{})
		next(t, a.inbox)
		next(t, b.inbox)
		a.talkTo(b)
		b.talkTo(a)
		if n := len(a.closed) + len(b.closed) + len(a.failed) + len(b.failed); n > 0 {
			t.Fatalf("%d failures were reported", n)
		}
	}
}

func TestAddressGoesAheadOfAMessageThatNamesItsPeer(t *testing.T) {
	a := found(t)
	b, c := a.add(ring.Member), a.add(ring.Member)
	if len(b.Addresses(c.self)) > 0 {
		t.Fatal("b knows c already")
	}
	a.send(b.self, naming(c.self))
	next(t, b.inbox)
	if got := b.Addresses(c.self); !slices.Equal(got, c.Addresses(c.self)) {
		t.Fatalf("b has %q", got)
	}
	a.mu.Lock()
	again := a.introduce(a.links[b.self], []guid.ID{c.self})
	a.mu.Unlock()
	if len(again) > 0 {
		t.Fatalf("would send %d bytes of address again", len(again))
	}
	a.stop()
	b.restart(true).talkTo(c)
}

func TestUnknownAndChangedAddressesAreAskedFor(t *testing.T) {
	a := found(t)
	b, c := a.add(ring.Member), a.add(ring.Member)
	b.talkTo(c)

	c = c.restart(false)
	c.talkTo(a)
	next(t, b.closed)
	b.Dial(c.self)
	eventually(t, "b learns c's new port", func() bool { return slices.Equal(b.Addresses(c.self), c.Addresses(c.self)) })
	eventually(t, "b links to c", func() bool { b.Dial(c.self); return b.Connected(c.self) })
}

func TestNameOfAMemberThatIsDownIsRemembered(t *testing.T) {
	a := found(t)
	b := a.add(ring.Member, func(cfg *Config) { cfg.Name = "attic" })
	unfit := a.add(ring.Member, func(cfg *Config) { cfg.Name = "\x1b[2J" })
	b.stop()
	unfit.stop()
	if names := a.restart(true).Names(); names[b.self] != "attic" || names[unfit.self] != "" {
		t.Fatalf("a knows %q", names)
	}
}

func TestForgedAddressIsIgnored(t *testing.T) {
	a := found(t)
	b := a.add(ring.Member)
	forged := *b.address.Load()
	forged.Serial, forged.Multiaddrs = forged.Serial+1, []string{"/ip4/127.0.0.1/tcp/1"}
	a.book.learn(&forged, true)
	if got := a.Addresses(b.self); !slices.Equal(got, b.Addresses(b.self)) {
		t.Fatalf("a has %q", got)
	}
}

func TestRestoredPeerOutdoesTheAddressThatItForgot(t *testing.T) {
	a := found(t)
	b := a.add(ring.Member)
	b.stop()
	const future = 1 << 60
	a.book.learn(b.cfg.Identity.Key.SignAddress(future, []string{"/ip4/127.0.0.1/tcp/1"}), false)
	b = b.restart(false)
	b.talkTo(a)
	eventually(t, "a has a later record", func() bool { return a.book.get(b.self).record.Serial > future })
}

func TestDeathIsReportedAndReturnNeedsNoWait(t *testing.T) {
	a := found(t)
	b := a.add(ring.Member)
	b.stop()
	if got := next(t, a.closed); got != b.self {
		t.Fatalf("link to %v closed", got)
	}
	for range 50 {
		a.send(b.self, &wire.Letter{})
		next(t, a.failed)
	}
	a.talkTo(b.restart(true))
}

func TestDeathIsReportedWhileOtherAddressesHang(t *testing.T) {
	const blackHole = "192.0.2.1:7"
	release := make(chan struct{})
	defer close(release)
	a := run(t, Config{Identity: trust.Found(3), Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		if address == blackHole {
			<-release
			return nil, errors.New("no route")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}})
	b := a.add(ring.Member, func(cfg *Config) {
		cfg.Listeners = must(Listen([]string{"127.0.0.1:0"}, nil, nil))
		cfg.Listeners.announce = []string{"/ip4/192.0.2.1/tcp/7", cfg.Listeners.bound[0].multiaddr()}
	})
	b.stop()
	next(t, a.closed)
	a.Dial(b.self)
	next(t, a.failed)
}

func TestSilentLinkIsReplaced(t *testing.T) {
	a := found(t)
	var line cable
	b := a.add(ring.Member, func(cfg *Config) { cfg.Dial = line.dial })
	line.pull()
	eventually(t, "the link is dropped", func() bool {
		b.send(a.self, &wire.Letter{})
		for range silentRounds + 1 {
			b.inspect(false)
		}
		return len(b.closed) > 0
	})
	next(t, b.closed)
	b.talkTo(a)
}

func TestOneWayTrafficKeepsALink(t *testing.T) {
	a := found(t)
	b := a.add(ring.Member)
	b.mu.Lock()
	l := b.links[a.self]
	b.mu.Unlock()
	for range 2 * silentRounds {
		eventually(t, "a answers", func() bool { b.talkTo(a); a.inspect(false); return l.heard.Load() })
		b.inspect(false)
	}
	if len(b.closed) > 0 {
		t.Fatal("the link was closed")
	}
}

func TestJumpOfTheClockDropsOnlyDeadLinks(t *testing.T) {
	a := found(t)
	var line cable
	guest := a.add(ring.Guest, func(cfg *Config) { cfg.Dial = line.dial })
	guest.inspect(true)
	if !guest.Connected(a.self) {
		t.Fatal("a live link was dropped")
	}
	a.talkTo(guest)
	line.pull()
	eventually(t, "the dead link is dropped", func() bool {
		guest.inspect(true)
		for range wakeRounds {
			guest.inspect(false)
		}
		return !guest.Connected(a.self)
	})
	guest.talkTo(a)
}

func TestMessageOfALaterReleaseIsSkipped(t *testing.T) {
	a := found(t)
	b := a.add(ring.Member)
	b.Send(a.self, &wire.Opaque{Tag: 250, Body: []byte("later")})
	b.talkTo(a)
	if len(a.closed)+len(b.closed) > 0 {
		t.Fatal("the link was closed")
	}
}

func TestMembersThatSwappedAddressesFindEachOther(t *testing.T) {
	a := found(t)
	peers := []*testPeer{a, a.add(ring.Member), a.add(ring.Member)}
	peers[1].talkTo(peers[2])
	var moved []*testPeer
	for _, p := range peers {
		p.stop()
	}
	for i, p := range peers {
		cfg := p.cfg
		cfg.Listeners = nil
		moved = append(moved, run(t, cfg, peers[(i+1)%3].cfg.Listeners.Ports()...))
	}
	eventually(t, "all are linked", func() bool {
		missing := 0
		for _, p := range moved {
			for _, q := range moved {
				if p != q && !p.Connected(q.self) {
					p.Dial(q.self)
					missing++
				}
			}
		}
		return missing == 0
	})
}

func TestMeetHealsOrSaysWhyNot(t *testing.T) {
	a := found(t)
	b := a.add(ring.Member)
	b.stop()
	a, b = a.restart(false), b.restart(false)
	if met, err := a.Meet(t.Context(), " "+b.hostPort()+"\r\n"); err != nil || met != b.self {
		t.Fatalf("met %v: %v", met, err)
	}
	a.talkTo(b)
	for address, cause := range map[string]string{a.hostPort(): "own address", found(t).hostPort(): "another ring", "host": "not a TCP address"} {
		if _, err := a.Meet(t.Context(), address); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestIdleLinksOverTheLimitCloseQuietly(t *testing.T) {
	a := run(t, Config{Identity: trust.Found(3), MaxLinks: 1})
	kept, spare := a.add(ring.Member), a.add(ring.Member)
	a.Protect([]guid.ID{kept.self})
	eventually(t, "the spare link closes", func() bool { a.inspect(false); return !spare.Connected(a.self) })
	if !a.Connected(kept.self) || len(a.closed)+len(spare.closed) > 0 {
		t.Fatal("the wrong link closed, or a closing was reported")
	}
	spare.talkTo(a)
}

func TestGuestIsReachedThroughThoseWhoNamedIt(t *testing.T) {
	a := found(t)
	guest := a.add(ring.ReadOnly)
	b := a.add(ring.Member)
	c := b.add(ring.Member)
	a.send(b.self, naming(guest.self))
	next(t, b.inbox)
	b.send(c.self, naming(guest.self))
	next(t, c.inbox)
	c.talkTo(guest)
}

func TestDrainDeliversLastWords(t *testing.T) {
	a := found(t)
	b := a.add(ring.Member)
	b.Send(a.self, &wire.Letter{Data: make([]byte, 2<<20)})
	b.Drain(t.Context())
	b.stop()
	next(t, a.inbox)
}

// BenchmarkEcho bounces small messages between two peers, so many at a time.
