package simring_test

import (
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
)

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

// forgetsAWrite returns a ring in which only the leader and one follower have the value
// "new", and how to put back a copy of that follower's disk from before.
func forgetsAWrite(t *testing.T) (r *simring.Ring, leader, follower, behind *simring.Peer, restore func(declared bool)) {
	r = ringOf(t, 3, arc.Config{})
	expect(t, r.Peers[0], put("k", "old"), wire.OK)
	r.Run(2 * time.Second)
	leader, followers := replicasOf(r, "k")
	follower, behind = followers[0], followers[1]
	restore = follower.Backup()
	lose(r, func(from, to guid.ID, message proc.Message) bool {
		m, ok := message.(*wire.Raft)
		return ok && m.Type == raftpb.MsgApp && to == behind.ID && r.Now() < rollbackAt
	})
	expect(t, leader, put("k", "new"), wire.OK)
	r.Run(rollbackAt - r.Now())
	return r, leader, follower, behind, restore
}

const rollbackAt = 15 * time.Second

func TestRolledBackFollowerElectsNobodyWhileTheLeaderIsDead(t *testing.T) {
	r, leader, follower, behind, restore := forgetsAWrite(t)
	leader.Kill()
	follower.Kill()
	restore(false)
	follower.Start()
	expect(t, behind, get("k"), wire.Unavailable)
	if !logged(r, "gone back in time") {
		t.Fatal("the rollback was not noticed")
	}
	leader.Start()
	must(t, r.Converge(time.Minute))
	expectValue(t, follower, "k", "new")
}

func TestRollbackWhileTheWholeRingIsDownIsNoticed(t *testing.T) {
	r, leader, follower, behind, restore := forgetsAWrite(t)
	for _, p := range r.Peers {
		p.Crash()
	}
	restore(false)
	follower.Start()
	behind.Start()
	expect(t, follower, get("k"), wire.Unavailable)
	leader.Start()
	must(t, r.Converge(time.Minute))
	expectValue(t, follower, "k", "new")
}
