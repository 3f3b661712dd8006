package arc

import (
	"time"

	"go.etcd.io/raft/v3"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
)

const (
	maxSending = 4
	// A page is sent again after pageTimeout, then after twice that, and so on.
	pageTimeout = 500 * time.Millisecond
	pageTries   = 6
)

// snapshotState is all of a snapshot but its records.
type snapshotState struct {
	desc    *wire.Descriptor
	applied wire.Point
	machine []byte
}

func (s *snapshotState) Code(c *codec.Codec) { field.Code(c, s) }

func (s *snapshotState) Fields(c *codec.Codec) {
	field.Optional(c, 1, &s.desc)
	s.applied.Field(c, 2)
	field.Bytes(c, 3, &s.machine)
	c.Require(s.desc != nil)
}

// outgoing is a snapshot on its way to a follower, one page at a time.
type outgoing struct {
	snapshot *machine.Snapshot // nil while it waits for its turn
	state    []byte
	// page is the one that was sent last. It is nil while the next is being read.
	page  *wire.SnapshotPage
	timer proc.Timer
}

func (f *follower) awaitsSnapshot() bool { return f.outgoing != nil && f.outgoing.snapshot == nil }

// beginSnapshots starts as many of the waiting snapshots as may run at once. One that
// would not fit on its follower's disk goes on waiting.
func (l *leader) beginSnapshots() {
	r := l.r
	for _, f := range l.followers {
		if !f.awaitsSnapshot() || l.h.snapshots == maxSending || r.roomOn(f.Peer) == placement.NoRoom {
			continue
		}
		l.h.snapshots++
		o := f.outgoing
		o.snapshot = r.machine.Snapshot()
		o.state = codec.Append(nil, &snapshotState{r.desc, r.applied, o.snapshot.State})
		l.readPage(f, &wire.SnapshotPage{
			Transfer: l.h.env.Rand().Uint64(), Size: o.snapshot.Size.Room(),
			// Placement keeps a follower with scarce room only if there is no better.
			Needed: r.roomOn(f.Peer) == placement.Scarce,
		})
	}
}

func (l *leader) readPage(f *follower, page *wire.SnapshotPage) {
	o := f.outgoing
	o.page = nil
	var last bool
	var err error
	l.h.disk.Background(func() { page.Pairs, last, err = o.snapshot.Page() }, func() {
		if f.outgoing != o {
			o.snapshot.Close() // It was ended while being read.
			return
		}
		o.page = page
		if last {
			page.State = o.state
		}
		if err != nil {
			l.finishSnapshot(f, raft.SnapshotFailure)
			l.r.unreadable(err)
			return
		}
		l.sendPage(f, 0)
	})
}

func (l *leader) sendPage(f *follower, try int) {
	if try == pageTries || !l.live(f.Member) {
		l.finishSnapshot(f, raft.SnapshotFailure)
		return
	}
	l.r.send(f.Member, new(*f.outgoing.page))
	f.outgoing.timer = l.h.env.After(pageTimeout<<try, func() { l.sendPage(f, try+1) })
}

func (l *leader) pageAcknowledged(m *wire.SnapshotAck) {
	f := l.follower(m.From)
	if f == nil || f.outgoing == nil {
		return
	}
	switch page := f.outgoing.page; {
	case page == nil || page.Transfer != m.Transfer || page.Page != m.Page:
	case m.Refused:
		l.finishSnapshot(f, raft.SnapshotFailure)
	case page.State != nil:
		f.copied = true
		l.finishSnapshot(f, raft.SnapshotFinish)
		l.heartbeatSoon()
	default:
		f.outgoing.timer.Stop()
		l.readPage(f, &wire.SnapshotPage{Transfer: page.Transfer, Page: page.Page + 1})
	}
}

// finishSnapshot tells Raft the outcome, without which the follower would stall.
func (l *leader) finishSnapshot(f *follower, status raft.SnapshotStatus) {
	l.endSnapshot(f)
	l.r.node.ReportSnapshot(f.ID, status)
	l.r.schedule()
}

func (l *leader) endSnapshot(f *follower) {
	o, h := f.outgoing, l.h
	f.outgoing = nil
	if o == nil || o.snapshot == nil {
		return
	}
	if o.timer != nil {
		o.timer.Stop()
	}
	if o.page != nil {
		o.snapshot.Close()
	}
	h.snapshots--
	h.env.After(0, func() {
		for other := range h.replicas.leaders() {
			other.beginSnapshots()
		}
	})
}
