package simring_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

func TestGrowFromOneToTenUnderWrites(t *testing.T) {
	r := ringOf(t, 1, small)
	acknowledged, writing := 0, true
	var write func()
	write = func() {
		key := fmt.Sprint("key", acknowledged)
		r.Peers[0].Submit(put(key, key), func(result wire.Result) {
			if result.Status != wire.OK {
				t.Fatalf("put: status %d", result.Status)
			}
			if acknowledged++; writing {
				r.After(5*time.Millisecond, write)
			}
		})
	}
	write()
	for range 9 {
		p := r.Add()
		r.Wait(p.Core.Arcs.Ready, time.Minute)
		verify(t, r, p, acknowledged, "")
	}
	must(t, r.Settle(time.Minute))
	writing = false
	must(t, r.Converge(time.Minute))
	verify(t, r, r.Peers[9], acknowledged, "")
	if bits := r.Peers[0].Core.Arcs.Copies()[0].Descriptor.Arc.Bits; bits != 5 || len(r.Errors) > 0 {
		t.Fatalf("arcs have %d bits, want 5; errors: %v", bits, r.Errors)
	}
}

func TestTwentyJoinAtOnceAndPutWhenReady(t *testing.T) {
	r := ringOf(t, 1, small)
	for range 20 {
		r.Add()
	}
	waiting := slices.Clone(r.Peers)
	for i := 0; len(waiting) > 0; i++ {
		ready := func(p *simring.Peer) bool { return p.Core.Arcs.Ready() }
		r.RunUntil(func() bool { return slices.ContainsFunc(waiting, ready) }, time.Minute)
		j, key := slices.IndexFunc(waiting, ready), fmt.Sprint("key", i)
		expect(t, waiting[j], put(key, key), wire.OK)
		waiting = slices.Delete(waiting, j, j+1)
	}
	must(t, r.Converge(time.Minute))
	verify(t, r, r.Peers[7], 21, "")
}

func TestRingOfManyLeafSets(t *testing.T) {
	config := core.Config{Arcs: small}
	config.Overlay.LeafSet = 8
	r := simring.New(1, config)
	must(t, r.Grow(1))
	fill(t, r, r.Peers[0], 500, "")
	must(t, r.Grow(59))
	verify(t, r, r.AddGuest(), 500, "")
	must(t, r.Converge(time.Minute))
}

func TestIdleArcsSendNothing(t *testing.T) {
	r := ringOf(t, 5, arc.Config{Limits: arc.Limits{ArcBytes: 2 << 10}})
	fill(t, r, r.Peers[0], 4000, "")
	r.Run(20 * time.Second)
	must(t, r.Converge(time.Minute))
	if n := len(r.Peers[0].Core.Arcs.Copies()); n < 30 {
		t.Fatalf("the peer holds %d arcs: they did not split by size", n)
	}
	messages := 0
	r.Trace = func(_ *sim.Node, _ guid.ID, m proc.Message) {
		switch m.(type) {
		case *wire.Raft, *wire.Nudge, *wire.Vitals, *wire.Publish:
			messages++
		}
	}
	// Each peer audits one replica every ten seconds, however many it has.
	if r.Run(100 * time.Second); messages > 5*10*16 {
		t.Fatalf("an idle store sent %d messages", messages)
	}
}

func TestLocateFollowsAMoveThatKeepsTheLeader(t *testing.T) {
	r := ringOf(t, 5, small)
	guest := r.AddGuest()
	expect(t, guest, put("k", "v"), wire.OK)
	_, followers := replicasOf(r, "k")
	followers[0].Destroy()
	must(t, r.Settle(time.Minute))
	var voters []guid.ID
	guest.Node.Do(func() {
		guest.Core.Arcs.Locate(wire.Position(wire.Users, "k"), func(d wire.Descriptor, _ bool) { voters = d.Peers() })
	})
	if r.Run(time.Second); len(voters) != 3 || slices.Contains(voters, followers[0].ID) {
		t.Fatalf("located on %v", voters)
	}
}

func TestReplicaThatSleptThroughASplitCatchesUp(t *testing.T) {
	config := small
	config.ReplaceAfter, config.Limits.ArcBytes = time.Hour, 64<<10
	r := ringOf(t, 3, config)
	sleeper, split := r.Peers[2], false
	isSplit := func(e *raftpb.Entry) bool {
		var entry wire.Entry
		return codec.Decode(e.GetData(), &entry) == nil && entry.Split
	}
	// Only a healthy arc splits, so the peer is cut off as the first split is sent.
	lose(r, func(_, _ guid.ID, message proc.Message) bool {
		if m, ok := message.(*wire.Raft); ok && len(m.Entries) > 0 && isSplit(m.Entries[len(m.Entries)-1]) && !split {
			split = true
			r.Isolate(sleeper)
		}
		return false
	})
	value := string(make([]byte, 20<<10))
	fill(t, r, r.Peers[0], 40, value)
	r.Run(5 * time.Second)
	fill(t, r, r.Peers[0], 300, "new")
	if len(r.Peers[0].Core.Arcs.Copies()) == len(sleeper.Core.Arcs.Copies()) {
		t.Fatal("the peer missed no split")
	}
	r.Heal()
	must(t, r.Converge(time.Minute))
	r.Peers[0].Kill()
	verify(t, r, sleeper, 300, "new")
}
