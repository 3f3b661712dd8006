package dht

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/proc"
)

// memberAndGuest starts a ring of one member and one guest.
func memberAndGuest(t *testing.T, role Role) (ctx context.Context, member, guest *Node) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	start := func(ticket string) *Node {
		n, err := Start(ctx, Config{Dir: t.TempDir(), Listen: []string{"127.0.0.1:0"}, Join: ticket})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(n.Abort)
		if err := n.WaitReady(ctx); err != nil {
			t.Fatal(err)
		}
		return n
	}
	member = start("")
	ticket, _ := member.Invite(ctx, Invitation{Role: role})
	return ctx, member, start(ticket)
}

// The guests here skip their own checks, so that only the member's are tested.
func TestMemberEnforcesEachRole(t *testing.T) {
	get, put := kv.Op{Kind: kv.Get, Key: "k"}, kv.Op{Kind: kv.Put, Key: "k"}
	ops := []wire.Op{{Op: get}, {Op: put}, {Op: put, Table: wire.Locks}, {Op: put, Table: wire.System}}
	for role, allowed := range map[Role]int{Guest: 3, ReadOnly: 1, CacheOnly: 0} {
		ctx, member, guest := memberAndGuest(t, role)
		for i, op := range ops {
			r, err := await(ctx, guest, func(done func(wire.Result)) { guest.core.Arcs.Do(op, done) })
			if err != nil || (r.Status == wire.Denied) != (i >= allowed) {
				t.Errorf("a %v's operation %d: status %d, %v", role, i, r.Status, err)
			}
		}
		if _, err := guest.Invite(ctx, Invitation{Role: role}); !errors.Is(err, kv.ErrDenied) {
			t.Errorf("a %v invites: %v", role, err)
		}
		if err := guest.Evict(ctx, member.ID()); !errors.Is(err, kv.ErrDenied) {
			t.Errorf("a %v evicts: %v", role, err)
		}
	}
}

func TestOnlyGuestsThatMayReadMaySubscribe(t *testing.T) {
	for role, reads := range map[Role]bool{Guest: true, ReadOnly: true, CacheOnly: false} {
		var n Node
		if n.guestMay(role, &wire.Subscribe{}) != reads || n.guestMay(role, &wire.Subscribe{Table: wire.System}) {
			t.Errorf("a %v's subscription is judged wrongly", role)
		}
	}
}

func TestReadOnlyGuestCannotMakeAValueExpire(t *testing.T) {
	ctx, member, guest := memberAndGuest(t, ReadOnly)
	do := func(n *Node, op kv.Op) wire.Status {
		r, _ := await(ctx, n, func(done func(wire.Result)) { n.core.Arcs.Do(wire.Op{Op: op, Table: wire.Uploads}, done) })
		return r.Status
	}
	do(member, kv.Op{Kind: kv.Put, Key: "committed", Value: []byte{wire.UploadCommitted}})
	do(member, kv.Op{Kind: kv.Put, Key: "superseded", Value: []byte{wire.UploadSuperseded}, TTL: time.Hour})
	for _, c := range []struct {
		key  string
		ttl  time.Duration
		want wire.Status
	}{
		{"superseded", time.Minute, wire.OK}, {"superseded", 1, wire.Denied}, {"superseded", 0, wire.Denied},
		{"committed", time.Minute, wire.ConditionFailed},
	} {
		if got := do(guest, kv.Op{Kind: kv.Touch, Key: c.key, TTL: c.ttl}); got != c.want {
			t.Errorf("%+v: status %d", c, got)
		}
	}
}

type countingProcess struct{ *atomic.Int32 }

func (p countingProcess) Receive(guid.ID, proc.Message) { p.Add(1) }

func TestGuestCannotActAsAMember(t *testing.T) {
	ctx, member, guest := memberAndGuest(t, Guest)
	var reached atomic.Int32
	member.HandleAsk("members", Member, func(context.Context, []byte) []byte { reached.Add(1); return nil })
	member.Run("members", func(proc.Env) proc.Process { return countingProcess{&reached} })
	if _, err := guest.AskPeer(ctx, member.ID(), "members", nil); !errors.Is(err, kv.ErrDenied) {
		t.Fatal(err)
	}
	// Blank messages of every type must do no harm either, but a Hangup would end the link.
	blanks := slices.DeleteFunc(wire.Blanks(), func(m wire.Message) bool { _, ok := m.(*wire.Hangup); return ok })
	blanks = slices.DeleteFunc(blanks, func(m wire.Message) bool { _, err := wire.Decode(wire.Append(nil, m)); return err != nil })
	for _, m := range append(blanks,
		&wire.Letter{Process: "members"},
		&wire.Spread{Branch: wire.Branch{Origin: guest.ID()}, Budget: time.Second, Payload: &wire.Question{Topic: "members"}},
	) {
		guest.transport.Send(member.ID(), m)
	}
	// This goes over the same link, so the others have been handled when it returns.
	s, err := guest.RingStatus(ctx)
	if err != nil || len(s.Peers) != 1 || len(s.Peers[0].LeafSet) > 0 || reached.Load() > 0 {
		t.Fatalf("%d messages got through; %+v, %v", reached.Load(), s, err)
	}
}

func TestSlowReaderOfEventsIsToldOfTheGap(t *testing.T) {
	n := new(Node)
	events := n.Events(t.Context())
	for range 2 * eventBuffer {
		n.events.publish(Event{Kind: EventJoined})
	}
	n.events.end()
	var last Event
	for last = range events {
	}
	if last.Kind != EventGap || len(n.RecentEvents()) != recentEvents {
		t.Fatalf("the last event is %q, and %d are kept", last.Kind, len(n.RecentEvents()))
	}
}
