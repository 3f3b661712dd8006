package simring_test

import (
	"flag"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

var planted = flag.Bool("planted", false, "also plant the bugs that take many seeds to catch")

// A bug is planted around the store, in its disk, network or callers, so that no
// change to the store's code can unplant it.
type bug struct {
	name  string
	plant func(*simring.Trial)
	// needs is a fault without which it cannot show, and symptom is in the report.
	needs, symptom string
	slow           bool
}

const badHistory = "not linearizable"

var bugs = []bug{
	{name: "answering before the sync", plant: onDisks(func(d *simring.Disk) { d.Lying = true }), needs: "power cut", symptom: badHistory, slow: true},
	{name: "term and vote never written", plant: onDisks(func(d *simring.Disk) { d.Rewrite = dropTermAndVote }), symptom: "forgot"},
	{name: "reading without confirming leadership", plant: forgeConfirmations, needs: "isolation", symptom: badHistory, slow: true},
	{name: "reading from any replica", plant: onOps(func(op *wire.Op) { op.Stale = op.Kind == kv.Get }), symptom: badHistory},
	{name: "keys expire early", plant: onOps(func(op *wire.Op) { op.TTL /= 2 }), symptom: badHistory},
	{name: "keys expire early under a wrong clock", plant: onOps(func(op *wire.Op) { op.TTL /= 2 }), needs: "one wrong clock", symptom: badHistory},
	{name: "keys expire late", plant: onOps(func(op *wire.Op) { op.TTL *= 2 }), symptom: badHistory},
	{name: "unread keys stay", plant: onOps(keepUnreadKey), symptom: "whose TTL has ended"},
	{name: "KeepTTL is ignored", plant: onOps(func(op *wire.Op) { op.KeepTTL = false }), symptom: badHistory},
	{name: "IfPresent is ignored", plant: onOps(ignoreIfPresent), symptom: badHistory},
	{name: "recovery ignores the copies", plant: recoverEmpty, needs: "lost majority", symptom: badHistory, slow: true},
}

func TestSearchCatchesPlantedBugs(t *testing.T) {
	for _, b := range bugs {
		t.Run(b.name, func(t *testing.T) {
			if b.slow && !*planted {
				t.Skip("give -planted to search for it")
			}
			for seed := uint64(1); seed <= enoughSeeds; seed++ {
				trial := newTrial(seed)
				if b.needs != "" && !trial.Draws(b.needs) {
					continue
				}
				b.plant(trial)
				if err := try(trial); err != nil && strings.Contains(err.Error(), b.symptom) {
					t.Log("caught by seed", seed)
					must(t, try(newTrial(seed)))
					return
				}
			}
			t.Fatal("no seed caught it")
		})
	}
}

func onDisks(change func(*simring.Disk)) func(*simring.Trial) {
	return func(t *simring.Trial) {
		t.OnStart = func(p *simring.Peer, _ *core.Config) { change(p.Disk) }
	}
}

func onOps(change func(*wire.Op)) func(*simring.Trial) {
	return func(t *simring.Trial) { t.Tamper = change }
}

func keepUnreadKey(op *wire.Op) {
	if op.Key == "unread" {
		op.TTL = kv.MaxTTL
	}
}

func ignoreIfPresent(op *wire.Op) {
	if op.If == kv.IfPresent {
		op.If = kv.Always
	}
}

// logRecords is one append to the shared log.
type logRecords []logRecord

type logRecord struct {
	arc                                      wire.Arc
	generation, id, term, vote, commit, prev uint64
	base                                     *wire.Point
	entries                                  []*pb.Entry
	// mark is all that a record with ID 0 has.
	mark wire.Mark
}

func (l *logRecord) Code(c *codec.Codec) {
	l.arc.Code(c)
	codec.Uint(c, &l.generation)
	codec.Uint(c, &l.id)
	if l.id == 0 {
		l.mark.Code(c)
		return
	}
	for _, n := range []*uint64{&l.term, &l.vote, &l.commit, &l.prev} {
		codec.Uint(c, n)
	}
	codec.Optional(c, &l.base)
	wire.CodeEntries(c, l.prev, &l.entries)
}

func (l *logRecords) Code(c *codec.Codec) {
	for len(c.Buf) > 0 {
		var record logRecord
		record.Code(c)
		*l = append(*l, record)
	}
}

func dropTermAndVote(appended []byte) (written []byte) {
	var records logRecords
	if err := codec.Decode(appended, &records); err != nil {
		panic(err)
	}
	for _, record := range records {
		record.term, record.vote = 0, 0
		written = codec.Append(written, &record)
	}
	return written
}

// forgeConfirmations answers a leader's lost heartbeats in its followers' names.
func forgeConfirmations(t *simring.Trial) {
	usual, marks := t.Fate, map[guid.ID]wire.Mark{}
	t.Fate = func(from *sim.Node, to guid.ID, message proc.Message) sim.Fate {
		fate := usual(from, to, message)
		if m, ok := message.(*wire.Synced); ok && !fate.Lost {
			marks[from.Self()] = m.Mark
		} else if m, ok := message.(*wire.Raft); ok && !fate.Lost {
			marks[from.Self()] = m.Mark
		}
		m, ok := message.(*wire.Raft)
		i := slices.IndexFunc(t.Peers, func(p *simring.Peer) bool { return p.Node == from })
		if ok && fate.Lost && m.Type == pb.MsgHeartbeat && i >= 0 {
			leader := t.Peers[i]
			answer := &wire.Raft{Envelope: m.Envelope, Type: pb.MsgHeartbeatResp, Term: m.Term, Context: m.Context, Clock: wire.Millis(from.Clock().UnixMilli())}
			answer.From, answer.To, answer.Life, answer.Mark = m.To, m.From, leader.Disk.Life(), marks[to]
			from.After(0, func() { leader.Core.Receive(to, answer) })
		}
		return fate
	}
}

func recoverEmpty(t *simring.Trial) {
	t.TamperRecovery = func(o *arc.Outage) { o.Revival.Empty = true }
}
