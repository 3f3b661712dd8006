package simring_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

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
