package simring_test

import (
	"slices"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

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

func TestPutFailsWhileTheOtherReplicasAreFrozen(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	expect(t, r.Peers[0], put("k", "old"), wire.OK)
	leader, followers := replicasOf(r, "k")
	for _, p := range followers {
		p.Node.Freeze()
	}
	expect(t, leader, put("k", "perhaps"), wire.Unknown)
	// Once they are known to be down, it can do better than "unknown".
	if missing := expect(t, leader, put("k", "never"), wire.Unavailable).Missing; len(missing) != 2 {
		t.Fatalf("missing peers: %v", missing)
	}
	expect(t, leader, get("absent"), wire.Unavailable)
	stale := get("k")
	stale.Stale = true
	if got := expect(t, leader, stale, wire.OK).Value; string(got) != "old" {
		t.Fatalf("a stale read gave %q", got)
	}
}

func TestReadsNeverGoBackAfterAWriteReachesOneReplica(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	expect(t, r.Peers[0], put("k", "old"), wire.OK)
	leader, followers := replicasOf(r, "k")
	r.Isolate(leader)
	expect(t, leader, put("k", "new"), wire.Unknown)
	sawNew := false
	for i, outsider := range slices.Repeat([]*simring.Peer{followers[0], leader, followers[1]}, 2) {
		r.Heal()
		r.Isolate(outsider)
		r.Run(3 * time.Second)
		reader := slices.DeleteFunc(slices.Clone(r.Peers), func(p *simring.Peer) bool { return p == outsider })[i%2]
		isNew := string(expect(t, reader, get("k"), wire.OK).Value) == "new"
		if sawNew && !isNew {
			t.Fatal("a read went back")
		}
		sawNew = isNew
	}
}

func TestDeposedLeaderServesNoRead(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	expect(t, r.Peers[0], put("k", "old"), wire.OK)
	leader, followers := replicasOf(r, "k")
	leader.Node.Freeze()
	r.Isolate(leader)
	expect(t, followers[0], put("k", "new"), wire.OK)
	leader.Node.Thaw()
	expect(t, leader, get("k"), wire.Unavailable)
}

func TestWriteWhoseAnswerIsLostHappensOnce(t *testing.T) {
	add := wire.Op{Op: kv.Op{Kind: kv.Add, Key: "n", Delta: 1}}
	for _, forgotten := range []bool{false, true} {
		r := ringOf(t, 4, arc.Config{Limits: arc.Limits{Retries: 8}})
		guest := r.AddGuest()
		expect(t, guest, add, wire.OK)
		hear := lose(r, func(_, to guid.ID, m proc.Message) bool { _, ok := m.(*wire.Answer); return ok && to == guest.ID })
		var result *wire.Result
		guest.Submit(add, func(res wire.Result) { result = &res })
		r.Run(100 * time.Millisecond)
		leader, followers := replicasOf(r, "n")
		if forgotten {
			touch := wire.Op{Op: kv.Op{Kind: kv.Touch, Key: "n"}}
			all(t, r, followers[0], 50, func(string) wire.Op { return touch }, func(string, wire.Result) bool { return true })
		}
		leader.Kill()
		hear()
		r.RunUntil(func() bool { return result != nil }, 11*time.Second)
		if forgotten && result.Status != wire.Unknown || !forgotten && (result.Status != wire.OK || result.Number != 2) {
			t.Fatalf("forgotten %t: %+v", forgotten, result)
		}
		expectValue(t, guest, "n", "2")
	}
}

func TestRareWriterOnABusyArcRidesOutTheLeadersDeath(t *testing.T) {
	r := ringOf(t, 3, arc.Config{Limits: arc.Limits{Retries: 8}})
	expect(t, r.Peers[0], put("n", "0"), wire.OK)
	r.Run(5 * time.Second)
	leader, followers := replicasOf(r, "n")
	touch := wire.Op{Op: kv.Op{Kind: kv.Touch, Key: "n"}}
	all(t, r, leader, 50, func(string) wire.Op { return touch }, func(string, wire.Result) bool { return true })
	r.Run(time.Second)
	leader.Kill()
	expect(t, followers[0], wire.Op{Op: kv.Op{Kind: kv.Add, Key: "n", Delta: 1}}, wire.OK)
	expectValue(t, followers[1], "n", "1")
}
