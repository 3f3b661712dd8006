package simring_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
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

func TestReplaceEachPeerInTurn(t *testing.T) {
	r := ringOf(t, 3, arc.Config{ReplaceAfter: time.Second})
	fill(t, r, r.Peers[0], 10_000, "")
	for range 3 {
		r.Peers[0].Destroy()
		must(t, r.Grow(1))
	}
	verify(t, r, r.Peers[0], 10_000, "")
}

func TestRemovedKeyStaysRemovedAfterLogsAreTrimmed(t *testing.T) {
	r := ringOf(t, 3, small)
	a, b, c := r.Peers[0], r.Peers[1], r.Peers[2]
	expect(t, a, put("doomed", "x"), wire.OK)
	stop(t, r, c)
	expect(t, a, remove("doomed"), wire.OK)
	fill(t, r, b, 2000, "")
	pages := 0
	r.Trace = func(_ *sim.Node, _ guid.ID, m proc.Message) {
		if _, ok := m.(*wire.SnapshotPage); ok {
			pages++
		}
	}
	c.Start()
	must(t, r.Converge(time.Minute))
	stale := get("doomed")
	stale.Stale = true
	expect(t, c, stale, wire.NotFound)
	if pages == 0 {
		t.Fatal("the peer caught up from the log, which should have been trimmed")
	}
}

func TestPartitionHealsByItself(t *testing.T) {
	r := ringOf(t, 6, small)
	fill(t, r, r.Peers[0], 100, "")
	for _, group := range [][]*simring.Peer{r.Peers[:3], r.Peers[:1]} {
		r.Isolate(group...)
		r.Run(time.Minute)
		r.Heal()
		must(t, r.Converge(2*time.Minute))
		verify(t, r, r.Peers[0], 100, "")
	}
}

func TestStoppingThreeOfFiveLeavesTwoServing(t *testing.T) {
	r := ringOf(t, 5, arc.Config{})
	fill(t, r, r.Peers[0], 200, "old")
	for _, p := range r.Peers[:3] {
		stop(t, r, p)
	}
	verify(t, r, r.Peers[3], 200, "old")
	fill(t, r, r.Peers[4], 200, "new")
}

func TestRingOfTwoGoesOnWhenOneIsStopped(t *testing.T) {
	r := ringOf(t, 2, arc.Config{})
	stop(t, r, r.Peers[0])
	fill(t, r, r.Peers[1], 100, "")
	r.Peers[0].Start()
	must(t, r.Converge(time.Minute))
}

func TestStopAllAtOnceAndStartAnyMajority(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	for i, absent := range r.Peers {
		fill(t, r, absent, 100, fmt.Sprint(i))
		stop(t, r, r.Peers...)
		r.Peers[(i+1)%3].Start()
		r.Peers[(i+2)%3].Start()
		verify(t, r, r.Peers[(i+1)%3], 100, fmt.Sprint(i))
		absent.Start()
		must(t, r.Settle(time.Minute))
	}
}

func TestLeaveDownToOnePeerWhichCannot(t *testing.T) {
	r := ringOf(t, 4, arc.Config{})
	fill(t, r, r.Peers[0], 200, "")
	for n := 4; n > 0; n-- {
		var err error
		ended := false
		r.Peers[0].Leave(func(e error) { err, ended = e, true })
		if !r.RunUntil(func() bool { return ended }, 10*time.Second) || (err != nil) != (n == 1) {
			t.Fatalf("leaving a ring of %d: ended %t, %v\n%v", n, ended, err, r)
		}
		r.Run(10 * time.Millisecond)
		must(t, r.Converge(10*time.Second))
		verify(t, r, r.Peers[0], 200, "")
	}
}

func TestRebootMovesNoDataButLongAbsenceDoes(t *testing.T) {
	r := ringOf(t, 5, arc.Config{})
	moves := 0
	r.Trace = func(_ *sim.Node, _ guid.ID, m proc.Message) {
		if _, ok := m.(*wire.SnapshotPage); ok {
			moves++
		}
	}
	r.Peers[2].Kill()
	r.Run(25 * time.Second)
	r.Peers[2].Start()
	if must(t, r.Settle(5*time.Second)); moves > 0 {
		t.Fatalf("a reboot moved %d pages", moves)
	}
	r.Peers[2].Kill()
	must(t, r.Converge(35*time.Second))
}

func TestEvictedPeerIsReplacedAtOnce(t *testing.T) {
	r := ringOf(t, 4, arc.Config{})
	for range 2 {
		evicted := r.Peers[0]
		evicted.Destroy()
		for _, p := range r.Peers {
			p.Node.Do(func() { p.Core.Arcs.Evict(evicted.ID) })
		}
		must(t, r.Converge(5*time.Second))
	}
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

func TestFailoverIsQuick(t *testing.T) {
	for fault, limit := range map[string]time.Duration{"kill": 100 * time.Millisecond, "freeze": time.Second} {
		r := ringOf(t, 3, arc.Config{})
		expect(t, r.Peers[0], put("k", "1"), wire.OK)
		leader, followers := replicasOf(r, "k")
		if fault == "kill" {
			leader.Kill()
		} else {
			leader.Node.Freeze()
		}
		began := r.Now()
		expect(t, followers[0], put("k", "2"), wire.OK)
		if took := r.Now() - began; took > limit {
			t.Errorf("after a %s, a put took %v of simulated time", fault, took)
		}
	}
}
