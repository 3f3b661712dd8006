package simring_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/proc"
)

// oldRing runs a release that lacks an Add with a TTL.
func oldRing(t *testing.T, n int) *simring.Ring {
	r := simring.New(1, core.Config{})
	r.NewLevel = func() wire.Level { return machine.LevelBase }
	must(t, r.Grow(n))
	return r
}

func restartAt(t *testing.T, r *simring.Ring, p *simring.Peer, level wire.Level) {
	t.Helper()
	stop(t, r, p)
	p.Level = level
	p.Start()
}

var addWithTTL = wire.Op{Op: kv.Op{Kind: kv.Add, Key: "n", Delta: 1, TTL: time.Hour}}

func TestNewFeatureWaitsForTheLastUpgrade(t *testing.T) {
	r := oldRing(t, 3)
	last := r.Peers[2]
	for _, p := range r.Peers[:2] {
		restartAt(t, r, p, machine.Latest)
		must(t, r.Settle(time.Minute))
		fill(t, r, p, 50, "")
		if blocker := expect(t, p, addWithTTL, wire.TooNew).Blocker; p == r.Peers[1] && blocker != last.ID {
			t.Fatalf("the refusal names %s, not the old peer", blocker.Short())
		}
	}
	expect(t, last, get("n"), wire.NotFound)
	restartAt(t, r, last, machine.Latest)
	r.Run(5 * time.Second)
	expect(t, r.Peers[0], addWithTTL, wire.OK)
	if expect(t, last, get("n"), wire.OK).TTL == 0 || len(r.Errors) > 0 {
		t.Fatalf("the key has no TTL, or errors were logged: %v", r.Errors)
	}
}

func TestOldPeerGetsNoArcThatUsesANewFeature(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	r.Run(5 * time.Second)
	r.NewLevel = func() wire.Level { return machine.LevelBase }
	old := r.Add()
	r.Run(30 * time.Second)
	if n := len(old.Core.Arcs.Copies()); n > 0 {
		t.Fatalf("it holds %d arcs", n)
	}
	fill(t, r, old, 50, "")
	restartAt(t, r, old, machine.Latest)
	must(t, r.Converge(time.Minute))
}

func TestReplicaHaltsAtAnEntryOfALaterReleaseAndResumesAfterAnUpgrade(t *testing.T) {
	r := oldRing(t, 3)
	p := r.Peers[2]
	restartAt(t, r, r.Peers[0], machine.Latest)
	restartAt(t, r, r.Peers[1], machine.Latest)
	restartAt(t, r, p, machine.Latest)
	// It says that it is new, gets no entry, and is then started as the old release again.
	hear := lose(r, func(_, to guid.ID, message proc.Message) bool {
		m, ok := message.(*wire.Raft)
		return ok && to == p.ID && slices.ContainsFunc(m.Entries, func(e *raftpb.Entry) bool {
			var entry wire.Entry
			return codec.Decode(e.GetData(), &entry) == nil && entry.Batch.Level > 0
		})
	})
	r.Run(5 * time.Second)
	p.Kill()
	hear()
	p.Level = machine.LevelBase
	p.Start()
	fill(t, r, r.Peers[0], 100, "")
	r.Run(15 * time.Second)
	if countCopies(halted, p) == 0 || countCopies(retired, r.Peers...) > 0 || !logged(r, "upgrade this peer") {
		t.Fatalf("no replica halted loudly, or one retired: %v\n%v", r.Errors, r)
	}
	verify(t, r, p, 100, "")

	pages := countPages(r)
	restartAt(t, r, p, machine.Latest)
	must(t, r.Converge(time.Minute))
	if *pages > 0 {
		t.Fatal("a replica was copied again, and did not resume from its log")
	}
}

func TestPanicInApplyRetiresNoReplica(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	fill(t, r, r.Peers[0], 100, "")
	for _, p := range r.Peers {
		p.Disk.OnGet = func(key string) {
			if strings.HasSuffix(key, "trigger") {
				panic("a planted bug")
			}
		}
	}
	expect(t, r.Peers[0], wire.Op{Op: kv.Op{Kind: kv.Add, Key: "trigger", Delta: 1}}, wire.Unknown)
	if countCopies(halted, r.Peers...) < 2 || countCopies(retired, r.Peers...) > 0 || !logged(r, "a planted bug") {
		t.Fatalf("the replicas did not halt loudly, or one retired: %v\n%v", r.Errors, r)
	}
	pages := countPages(r)
	for _, p := range r.Peers {
		p.Kill()
		p.Start()
	}
	must(t, r.Converge(time.Minute))
	expectValue(t, r.Peers[1], "trigger", "1")
	verify(t, r, r.Peers[1], 100, "")
	if *pages > 0 {
		t.Fatal("a replica was copied again, and did not resume from its log")
	}
}
