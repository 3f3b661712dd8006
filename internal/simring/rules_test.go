package simring_test

import (
	"fmt"
	"iter"
	"slices"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

// lose drops the messages that match, until the returned function is called.
func lose(r *simring.Ring, match func(from, to guid.ID, m proc.Message) bool) (stop func()) {
	usual := r.Fate
	r.Fate = func(from *sim.Node, to guid.ID, m proc.Message) sim.Fate {
		if match(from.Self(), to, m) {
			return sim.Fate{Lost: true}
		}
		return usual(from, to, m)
	}
	return func() { r.Fate = usual }
}

func TestSoleVoterReadsNothingOldAfterACrash(t *testing.T) {
	r := ringOf(t, 1, arc.Config{})
	for i := range 20 {
		expect(t, r.Peers[0], put("k", fmt.Sprint(i)), wire.OK)
		r.Peers[0].Crash()
		r.Peers[0].Start()
		expectValue(t, r.Peers[0], "k", fmt.Sprint(i))
	}
}

func TestEveryAcknowledgedWriteOutlivesAPowerCut(t *testing.T) {
	r := ringOf(t, 3, small)
	r.Sync = 20 * time.Millisecond
	for i := range 10 {
		fill(t, r, r.Peers[i%3], 30*(1+i%4), fmt.Sprint(i))
		for _, p := range r.Peers {
			p.Crash()
			p.Start()
		}
		verify(t, r, r.Peers[0], 30*(1+i%4), fmt.Sprint(i))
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

func TestCrashInTheMiddleOfASnapshotLeavesAllOrNone(t *testing.T) {
	r := ringOf(t, 2, small)
	fill(t, r, r.Peers[0], 4000, "")
	p, crashes := r.Add(), 0
	r.Trace = func(from *sim.Node, _ guid.ID, m proc.Message) {
		if ack, ok := m.(*wire.SnapshotAck); ok && ack.Page == 2 && crashes < 20 && from == p.Node {
			crashes++
			r.After(time.Duration(crashes)*time.Millisecond, func() { p.Kill(); p.Start() })
		}
	}
	if must(t, r.Converge(2*time.Minute)); crashes == 0 {
		t.Fatal("no snapshot was cut short")
	}
}

func TestPeerWhoseDiskStallsStopsLeading(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	expect(t, r.Peers[0], put("k", "old"), wire.OK)
	leader, followers := replicasOf(r, "k")
	leader.Disk.Sync = 1000 * time.Hour
	expect(t, followers[0], put("k", "new"), wire.OK)
	if now, _ := replicasOf(r, "k"); now == leader {
		t.Fatal("it still leads")
	}
}

func TestFullDiskRefusesOnlyPuts(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	p := r.Peers[0]
	fill(t, r, p, 50, "")
	r.Peers[1].Disk.NoRoom = true
	r.Run(2 * time.Second)
	expect(t, p, put("k", "v"), wire.DiskFull)
	verify(t, r, p, 50, "")
	expect(t, p, remove("key1"), wire.OK)
	r.Peers[1].Disk.NoRoom = false
	r.Run(2 * time.Second)
	expect(t, p, put("k", "v"), wire.OK)
}

func TestUndeclaredRollbackRetiresTheReplica(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	expect(t, r.Peers[0], put("k", "old"), wire.OK)
	leader, followers := replicasOf(r, "k")
	restore := followers[0].Backup()
	expect(t, leader, put("k", "new"), wire.OK)
	r.Run(time.Second)
	followers[0].Kill()
	restore(false)
	followers[0].Start()
	if must(t, r.Converge(time.Minute)); len(r.Errors) == 0 {
		t.Fatal("no replica retired")
	}
}

func TestScrubHealsDamageThatNobodyReads(t *testing.T) {
	for _, silent := range []bool{false, true} {
		r := ringOf(t, 3, arc.Config{ScrubEvery: time.Second})
		fill(t, r, r.Peers[0], 200, "")
		r.Run(2 * time.Second)
		if !r.Peers[1].Disk.Damage(silent) || r.Converge(0) == nil {
			t.Fatal("the check did not see the damage")
		}
		must(t, r.Converge(time.Minute))
		verify(t, r, r.Peers[1], 200, "")
	}
}

func TestDamageIsNeverServed(t *testing.T) {
	for _, n := range []int{2, 3} {
		r := ringOf(t, n, arc.Config{})
		fill(t, r, r.Peers[0], 20, "")
		r.Run(2 * time.Second)
		for range 100 {
			if !r.Peers[0].Disk.Damage(false) {
				t.Fatal("there is nothing to damage")
			}
		}
		verify(t, r, r.Peers[0], 20, "")
	}
}

func TestOneWrongClockEndsNoKeyEarlyAndReordersNothing(t *testing.T) {
	for _, n := range []int{2, 3} {
		for _, skew := range []time.Duration{time.Hour, -time.Hour} {
			r := ringOf(t, n, arc.Config{})
			r.Peers[0].Node.Skew = skew
			fill(t, r, r.Peers[0], 100, "first")
			all(t, r, r.Peers[1], 100, func(key string) wire.Op {
				op := put(key, "second"+key)
				op.TTL = 20 * time.Second
				return op
			}, func(string, wire.Result) bool { return true })
			r.Run(19 * time.Second)
			verify(t, r, r.Peers[0], 100, "second")
			// With three voters the median is right, so they also end on time.
			if r.Run(2 * time.Second); n == 3 {
				expect(t, r.Peers[0], get("key1"), wire.NotFound)
			}
		}
	}
}

func TestTTLOutlivesMovesAndRestartsAndFreesTheRecord(t *testing.T) {
	r := ringOf(t, 1, small)
	op := put("k", "v")
	op.TTL = time.Minute
	version := expect(t, r.Peers[0], op, wire.OK).Version
	must(t, r.Grow(6))
	for _, p := range r.Peers {
		p.Crash()
		p.Start()
	}
	if ttl := expect(t, r.Peers[3], get("k"), wire.OK).TTL; ttl <= 0 || ttl >= time.Minute {
		t.Fatalf("TTL %v", ttl)
	}
	r.Run(time.Minute)
	poll := wire.Op{Op: kv.Op{Kind: wire.Poll, Key: "k", Version: version}, From: op.Position()}
	if items := expect(t, r.Peers[3], poll, wire.OK).Items; len(items) == 0 || items[len(items)-1].Change != wire.Expired {
		t.Fatalf("nothing removed the unread key: %+v", items)
	}
}

func TestOverloadIsPushedBackAsNotDone(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	op, statuses, ended := put("k", string(make([]byte, kv.MaxInline))), map[wire.Status]int{}, 0
	for range 100 {
		r.Peers[0].Submit(op, func(result wire.Result) { statuses[result.Status]++; ended++ })
	}
	r.RunUntil(func() bool { return ended == 100 }, 11*time.Second)
	if statuses[wire.Busy] == 0 || statuses[wire.OK] == 0 || statuses[wire.Busy]+statuses[wire.OK] != 100 {
		t.Fatalf("statuses: %v", statuses)
	}
}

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

func TestMalformedRaftMessagesHarmNothing(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	seen := map[raftpb.MessageType]*wire.Raft{}
	leader, followers := replicasOf(r, "k")
	r.Trace = func(from *sim.Node, to guid.ID, message proc.Message) {
		if m, ok := message.(*wire.Raft); ok && from.Self() == followers[0].ID && to == leader.ID {
			seen[m.Type] = m
		}
	}
	expect(t, leader, put("k", "v"), wire.OK)
	r.Run(time.Second)
	for kind := range raftpb.MessageType(30) {
		m := *seen[raftpb.MsgHeartbeatResp]
		m.Type, m.Context, m.Reject = kind, []byte{1}, true
		followers[0].Node.Send(leader.ID, &m)
		r.Run(time.Second)
	}
	expectValue(t, leader, "k", "v")
	must(t, r.Converge(time.Minute))
}
