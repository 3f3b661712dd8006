package simring_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/store"
	"github.com/kringle/kringle/testnet/sim"
)

func TestLeaderWritesWhileOtherArcsKeepItsDiskBusy(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	slow, others := replicasOf(r, "k")
	slow.Disk.Sync = 200 * time.Millisecond
	for i := range 20 {
		key := fmt.Sprint("key", i)
		if leader, _ := replicasOf(r, key); leader != slow {
			var again func(wire.Result)
			again = func(wire.Result) { r.After(10*time.Millisecond, func() { leader.Submit(put(key, "v"), again) }) }
			again(wire.Result{})
		}
	}
	r.Run(500 * time.Millisecond)
	began := r.Now()
	if expect(t, others[0], put("k", "v"), wire.OK); r.Now()-began > time.Second {
		t.Fatalf("the put took %v", r.Now()-began)
	}
}

func TestRemovingADamagedKeyCostsAPairNoMajority(t *testing.T) {
	r := ringOf(t, 2, arc.Config{})
	expect(t, r.Peers[0], put("k", "v"), wire.OK)
	if r.Run(2 * time.Second); !r.Peers[0].Disk.Damage(false) {
		t.Fatal("there is nothing to damage")
	}
	if !expect(t, r.Peers[0], remove("k"), wire.OK).Existed {
		t.Fatal("the key did not exist")
	}
	r.Run(time.Second)
	expect(t, r.Peers[0], put("k", "new"), wire.OK)
	must(t, r.Converge(time.Minute))
}

func TestRecoveryHeardOfDuringAnInstallSupersedesTheReplica(t *testing.T) {
	r := ringOf(t, 1, arc.Config{})
	fill(t, r, r.Peers[0], 100, "")
	p := r.Add()
	p.Disk.Sync = 50 * time.Millisecond
	var installing *wire.Arc
	r.Trace = func(_ *sim.Node, _ guid.ID, m proc.Message) {
		if page, ok := m.(*wire.SnapshotPage); ok && installing == nil {
			installing = &page.Arc
		}
	}
	if !r.RunUntil(func() bool { return installing != nil }, time.Minute) {
		t.Fatal("no snapshot was sent")
	}
	// Copies hides a replica that is being installed, so its going is the sign.
	listed := func() bool {
		for _, c := range p.Core.Arcs.Copies() {
			if c.Descriptor.Arc == *installing {
				return true
			}
		}
		return false
	}
	if !r.RunUntil(func() bool { return !listed() }, time.Minute) {
		t.Fatal("no snapshot was installed")
	}
	revived := wire.Descriptor{Arc: *installing, Generation: 1, NextID: 2, Members: wire.Members{{ID: 1, Peer: guid.ID{Hi: 1}, Life: 1}}}
	p.Node.Do(func() { p.Core.Arcs.Receive(r.Peers[0].ID, &wire.Publish{Descriptors: []wire.Descriptor{revived}}) })
	if r.Run(time.Second); listed() {
		t.Fatal("the superseded replica is still there")
	}
}

func revive(t *testing.T, r *simring.Ring, p *simring.Peer) {
	t.Helper()
	left := 0
	for _, o := range r.Outages() {
		left++
		p.Node.Do(func() { p.Core.Arcs.Revive(o.Revival, func(err error) { must(t, err); left-- }) })
	}
	if left == 0 || !r.RunUntil(func() bool { return left == 0 }, time.Minute) {
		t.Fatalf("%d arcs were not revived", left)
	}
}

func TestSecondRecoveryOutranksAFirstThatLeftNoCopy(t *testing.T) {
	r := ringOf(t, 3, arc.Config{Replicas: 1})
	survivor, first, second := r.Peers[0], r.Peers[1], r.Peers[2]
	first.Destroy()
	revive(t, r, second)
	versions := map[string]kv.Version{}
	all(t, r, survivor, 200, func(key string) wire.Op { return put(key, "") }, func(key string, result wire.Result) bool {
		versions[key] = result.Version
		return true
	})
	second.Destroy()
	revive(t, r, survivor)
	all(t, r, survivor, 200, func(key string) wire.Op { return put(key, "") }, func(key string, result wire.Result) bool {
		return result.Version > versions[key]
	})
}

func TestWriteThatIsRetriedAcrossARecoveryHappensOnce(t *testing.T) {
	r := ringOf(t, 2, arc.Config{})
	expect(t, r.Peers[0], put("n", "0"), wire.OK)
	leader, followers := replicasOf(r, "n")
	survivor := followers[0]
	hear := lose(r, func(_, _ guid.ID, m proc.Message) bool { _, ok := m.(*wire.Answer); return ok })
	survivor.Submit(wire.Op{Op: kv.Op{Kind: kv.Add, Key: "n", Delta: 1}}, func(wire.Result) {})
	r.Run(100 * time.Millisecond)
	leader.Destroy()
	hear()
	revive(t, r, survivor)
	r.Run(10 * time.Second)
	expectValue(t, survivor, "n", "1")
}

func TestCrashInARecoveryLeavesNoVoterWithUncommittedWrites(t *testing.T) {
	r := ringOf(t, 2, arc.Config{})
	p, _ := replicasOf(r, "k")
	r.Isolate(p)
	for range 6 {
		p.Submit(put("k", string(make([]byte, kv.MaxInline))), func(wire.Result) {})
	}
	r.Run(11 * time.Second)
	revival := wire.Revival{Arc: wire.ArcOf(wire.Position(wire.Users, "k"), 4)}
	p.Node.Do(func() { p.Core.Arcs.Revive(revival, func(error) {}) })
	saved := func() (found bool) {
		view := p.Disk.View()
		defer view.Close()
		must(t, view.Scan("d", "e", store.KeyOnly, func(string, store.Value) bool { found = true; return false }))
		return found
	}
	if !r.RunUntil(saved, time.Second) {
		t.Fatal("the recovery saved nothing")
	}
	p.Crash()
	p.Start()
	for _, c := range p.Core.Arcs.Copies() {
		if c.Descriptor.Arc == revival.Arc && c.Descriptor.Generation == 0 && !c.Retired {
			t.Fatal("the replica votes again, with writes applied that were never committed")
		}
	}
}

func TestLeadersLearnOfALeaveAndAFullDiskThoughTheNewsIsLost(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	leader, followers := replicasOf(r, "k")
	unheard := func(change func()) {
		usual := r.Fate
		r.Fate = func(_ *sim.Node, _ guid.ID, m proc.Message) sim.Fate {
			_, news := m.(*wire.Vitals)
			return sim.Fate{Lost: news}
		}
		change()
		r.Run(1100 * time.Millisecond)
		r.Fate = usual
		r.Run(1100 * time.Millisecond)
	}
	unheard(func() { followers[0].Disk.NoRoom = true })
	expect(t, leader, put("k", "v"), wire.DiskFull)
	followers[0].Disk.NoRoom = false
	r.Run(3 * time.Second)
	expect(t, leader, put("k", "v"), wire.OK)

	unheard(func() { followers[0].Leave(func(err error) { must(t, err) }) })
	if !r.Wait(func() bool { return len(r.Peers) == 2 }, time.Minute) {
		t.Fatalf("the peer never left\n%v", r)
	}
}

func TestCrashAtEachStepOfACheckpointThatWaitsInVainRetiresNothing(t *testing.T) {
	// The log has one segment, gets two more, and loses them one at a time.
	steps := []int{2, 3, 2, 1}
	for last := range steps {
		r := ringOf(t, 3, small)
		expect(t, r.Peers[0], put("k", "old"), wire.OK)
		leader, _ := replicasOf(r, "k")
		r.Run(2 * time.Second)
		r.Isolate(leader)
		leader.Submit(put("k", string(make([]byte, 2*small.Limits.SegmentBytes))), func(wire.Result) {})
		for _, segments := range steps[:last+1] {
			if !r.RunUntil(func() bool { return leader.Disk.Segments() == segments }, 5*time.Second) {
				t.Fatalf("the log never had %d segments", segments)
			}
		}
		leader.Crash()
		leader.Start()
		r.Heal()
		if must(t, r.Converge(time.Minute)); len(r.Errors) > 0 {
			t.Fatalf("after step %d: %v", last, r.Errors)
		}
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
