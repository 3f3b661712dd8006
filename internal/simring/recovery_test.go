package simring_test

import (
	"iter"
	"slices"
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

func TestRecoveryRevivesLostArcsAndStopsTheOldMembers(t *testing.T) {
	config, aside := small, map[string]string{}
	config.SetAside = func(_ string, records func(wire.Table) iter.Seq2[wire.Item, error]) error {
		for item, err := range records(wire.Users) {
			aside[string(item.Value)] = item.Key
			must(t, err)
		}
		return nil
	}
	r := ringOf(t, 3, config)
	survivor, old := r.Peers[0], r.Peers[1:]
	fill(t, r, survivor, 100, "")
	if r.Run(time.Second); len(r.Outages()) > 0 {
		t.Fatal("a healthy ring has outages")
	}
	survivor.Kill()
	lost := expect(t, old[0], put("key1", "unseen"), wire.OK).Version
	r.Run(2 * time.Second)
	old[0].Kill()
	old[1].Kill()
	survivor.Start()
	recoverAll(t, r, 2)
	verify(t, r, survivor, 100, "")
	if version := expect(t, survivor, put("key1", "key1"), wire.OK).Version; version <= lost {
		t.Fatalf("version %d does not outrank %d", version, lost)
	}
	old[0].Start()
	old[1].Start()
	must(t, r.Converge(time.Minute))
	if verify(t, r, old[0], 100, ""); aside["unseen"] != "key1" {
		t.Fatal("the superseded write was not set aside")
	}
}

func TestRestoredSolePeerRecoversFromItsRetiredCopies(t *testing.T) {
	r := ringOf(t, 1, arc.Config{})
	p := r.Peers[0]
	fill(t, r, p, 100, "")
	p.Crash()
	p.Backup()(true)
	p.Start()
	expect(t, p, get("key1"), wire.NoVoters)
	recoverAll(t, r, 1)
	verify(t, r, p, 100, "")
}

func recoverAll(t *testing.T, r *simring.Ring, missing int) {
	t.Helper()
	left := 0
	for _, o := range r.Outages() {
		if left++; len(o.Missing) != missing {
			t.Fatalf("arc %v misses %v", o.Arc, o.Missing)
		}
		p := r.Peers[slices.IndexFunc(r.Peers, func(p *simring.Peer) bool { return p.ID == o.Holder })]
		p.Node.Do(func() { p.Core.Arcs.Revive(o.Revival, func(err error) { must(t, err); left-- }) })
	}
	if left != 16 || !r.RunUntil(func() bool { return left == 0 }, time.Minute) {
		t.Fatalf("%d arcs were not revived", left)
	}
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

func TestRecoveryGivesNoVersionASecondValue(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	expect(t, r.Peers[0], put("k", "old"), wire.OK)
	deposed, others := replicasOf(r, "k")
	r.Isolate(deposed)
	expect(t, deposed, put("k", "never committed"), wire.Unknown)
	lost := expect(t, others[0], put("k", "lost"), wire.OK).Version
	others[0].Destroy()
	others[1].Destroy()
	revive(t, r, deposed)
	if got := expect(t, deposed, get("k"), wire.OK); got.Version == lost {
		t.Fatalf("version %d was that of another value, and now is that of %q", lost, got.Value)
	}
}

func TestCopyOfAPeerThatStoppedInAPairOutlivesTheOtherDisk(t *testing.T) {
	r := ringOf(t, 2, arc.Config{})
	stopped, other := r.Peers[0], r.Peers[1]
	fill(t, r, stopped, 100, "")
	stop(t, r, stopped)
	expect(t, other, put("later", "v"), wire.OK)
	other.Destroy()
	stopped.Start()
	revive(t, r, stopped)
	verify(t, r, stopped, 100, "")
}

func TestBackupGoesWhenItsPeerIsTheOnlyVoter(t *testing.T) {
	r := ringOf(t, 2, arc.Config{})
	stopped, other := r.Peers[0], r.Peers[1]
	fill(t, r, stopped, 100, "")
	stop(t, r, stopped)
	stopped.Start()
	other.Leave(func(err error) { must(t, err) })
	r.Wait(func() bool { return len(r.Peers) == 1 }, time.Minute)
	must(t, r.Converge(time.Minute))
	verify(t, r, stopped, 100, "")
}

func TestBlankLearnerOfALostLeaderHearsOfTheRecovery(t *testing.T) {
	r := ringOf(t, 1, arc.Config{})
	leader, learner, operator := r.Peers[0], r.Add(), r.Add()
	// Its replicas are still being saved when the leader dies, and read their mail afterwards.
	learner.Disk.Sync = 2 * time.Second
	r.Run(400 * time.Millisecond)
	leader.Destroy()
	r.Run(5 * time.Second)
	hear := lose(r, func(_, to guid.ID, m proc.Message) bool {
		_, news := m.(*wire.Publish)
		return news && to == learner.ID
	})
	setReplicas(r, 1, operator)
	learner.Disk.NoRoom = true
	for _, o := range r.Outages() {
		o.Revival.Empty = true
		operator.Node.Do(func() { operator.Core.Arcs.Revive(o.Revival, func(error) {}) })
	}
	r.Run(10 * time.Second)
	hear()
	stale := func(c wire.Copy) bool { return c.Descriptor.Generation == 0 }
	if countCopies(stale, learner) == 0 {
		t.Fatal("it was no learner")
	}
	if !r.Wait(func() bool { return countCopies(stale, learner) == 0 }, 2*time.Minute) {
		t.Fatalf("it still waits for the lost leader\n%v", r)
	}
}
