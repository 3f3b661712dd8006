package simring_test

import (
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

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
