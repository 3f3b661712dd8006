package p2p

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// evict starts an epoch without q.
func (p *testPeer) evict(q *testPeer) {
	remaining := slices.DeleteFunc(p.Company(), func(peer trust.Peer) bool { return peer.ID == q.self })
	if err := p.StartEpoch(must(p.epochs.Next(remaining))); err != nil {
		p.t.Fatal(err)
	}
}

// mint makes a new identity from a member's folder.
func mint(from *trust.Identity, role ring.Role) *trust.Identity {
	key := trust.NewKey()
	id, _ := trust.Admitted(key, from.Ring, from.Admit(key.Public(), role, 1))
	return id
}

func TestCopyOfAnEvictedFolderIsOfNoUse(t *testing.T) {
	a := found(t)
	evicted := a.add(ring.Member)
	old := evicted.ticket(ring.Member)
	a.evict(evicted)
	if err := next(t, evicted.refused); !errors.Is(err, ErrEvicted) {
		t.Fatal(err)
	}
	evicted.stop()

	// The new identities pay no heed to the epoch, so it is a that must refuse them.
	for _, role := range []ring.Role{ring.Member, ring.Guest} {
		id, c := mint(evicted.cfg.Identity, role), visit(t, a)
		hello := &wire.Hello{Versions: wire.Spoken, Ring: id.Ring, Credential: id.Credential}
		hello.Binding = id.Key.Bind(c.ends.LocalPeer().String(), c.ends.RemotePeer().String())
		_ = c.say(hello)
		if _, err := expect[*wire.Judgement](c); !errors.Is(err, refusal(wire.ShutOut)) {
			t.Errorf("a new %v: %v", role, err)
		}
	}
	c := visit(t, a)
	_ = c.say(&wire.Knock{Grant: old.Grant})
	if _, err := expect[*wire.Judgement](c); !errors.Is(err, refusal(wire.Forged)) {
		t.Errorf("its ticket: %v", err)
	}
	if _, err := join(t, JoinConfig{Ticket: old}); !errors.Is(err, trust.ErrTicket) || !strings.Contains(err.Error(), "ends all tickets") {
		t.Errorf("a joiner with an old ticket hears: %v", err)
	}

	poser := run(t, Config{Identity: mint(evicted.cfg.Identity, ring.Member)})
	cfg := JoinConfig{Ticket: a.ticket(ring.Member)}
	c = visit(t, poser)
	for _, heads := range [][]wire.Epoch{nil, a.epochs.Public().Heads} {
		c.hello.Epochs.Heads = heads
		if cfg.checkEpoch(c) == nil {
			t.Error("a joiner would show it a new ticket")
		}
	}
}

func TestMemberThatWasDownNeedsNothingDone(t *testing.T) {
	a := found(t)
	down, first, second := a.add(ring.Member), a.add(ring.Member), a.add(ring.Member)
	linked, asleep := a.add(ring.Guest), a.add(ring.Guest)
	down.stop()
	asleep.stop()
	eventually(t, "a misses the guest", func() bool { return !a.Connected(asleep.self) })
	a.evict(first)
	// This member has only a pass, and is down during the second eviction.
	late := a.add(ring.Member)
	late.stop()
	a.evict(second)
	linked.talkTo(a)
	latest := a.add(ring.Member)

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for _, p := range []*testPeer{down.restart(true), late.restart(true)} {
		must(p.Meet(ctx, latest.hostPort()))
		eventually(t, "it has the new key", func() bool { _, err := p.Invite(ring.Guest, time.Now()); return err == nil })
		p.add(ring.Member).reach(a)
	}
	asleep = run(t, asleep.cfg)
	asleep.Dial(a.self)
	if err := next(t, asleep.refused); !errors.Is(err, ErrEvicted) {
		t.Fatal(err)
	}
}
