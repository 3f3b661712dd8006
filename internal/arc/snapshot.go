package arc

import (
	"time"

	"go.etcd.io/raft/v3"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/store"
)

const (
	maxSending   = 4
	maxReceiving = 8
	// A page is sent again after pageTimeout, then after twice that, and so on.
	pageTimeout      = 500 * time.Millisecond
	pageTries        = 6
	snapshotPatience = pageTimeout << pageTries
)

// snapshotState is an arc's state without its records.
type snapshotState struct {
	shared
	retries retries
}

func (s *snapshotState) Code(c *codec.Codec) {
	s.shared.Code(c)
	s.retries.Code(c)
}

// outgoing is a snapshot on its way to a follower, one page at a time.
type outgoing struct {
	view    store.View // nil while it waits for its turn
	reading bool
	state   []byte
	next    name
	page    *wire.SnapshotPage
	timer   proc.Timer
}

// beginSnapshots starts as many of the waiting snapshots as may run at once.
func (l *leadership) beginSnapshots() {
	for _, f := range l.followers {
		if o := f.outgoing; o != nil && o.view == nil && l.h.sending < maxSending {
			l.h.sending++
			o.view, o.next = l.h.state.View(), name{pos: l.arc().First()}
			o.state = codec.Append(nil, &snapshotState{l.shared, l.retries})
			l.readPage(f, &wire.SnapshotPage{Envelope: l.envelope(f.Member), Transfer: l.h.env.Rand().Uint64()})
		}
	}
}

func (l *leadership) readPage(f *follower, page *wire.SnapshotPage) {
	o, s, arc, room := f.outgoing, l.space, l.arc(), l.h.config.Limits.PageBytes
	o.reading, o.page = true, nil
	var err error
	l.h.disk.Background(func() {
		page.State = o.state
		err = s.walk(o.view, arc, o.next, store.Whole, func(n name, v store.Value) bool {
			if room <= 0 || len(page.Pairs) == wire.MaxPage {
				o.next, page.State = n, nil
				return false
			}
			room -= len(n.key) + v.Size + 16
			page.Pairs = append(page.Pairs, wire.Pair{Table: n.table, Position: n.pos, Key: n.key, Record: v.Data})
			return true
		})
	}, func() {
		switch o.reading = false; {
		case f.outgoing != o:
			o.view.Close()
		case err != nil:
			l.finishSnapshot(f, raft.SnapshotFailure)
			l.damaged(err)
		default:
			o.page = page
			l.sendPage(f, 0)
		}
	})
}

func (l *leadership) sendPage(f *follower, try int) {
	if try == pageTries || !l.live(f.Member) {
		l.finishSnapshot(f, raft.SnapshotFailure)
		return
	}
	l.h.env.Send(f.Peer, f.outgoing.page)
	f.outgoing.timer = l.h.env.After(pageTimeout<<try, func() { l.sendPage(f, try+1) })
}

func (r *replica) pageAcknowledged(m *wire.SnapshotAck) {
	l := r.lead
	if l == nil {
		return
	}
	f := l.follower(m.From)
	if f == nil || f.outgoing == nil {
		return
	}
	switch page := f.outgoing.page; {
	case page == nil || page.Transfer != m.Transfer || page.Page != m.Page:
	case m.Refused:
		l.finishSnapshot(f, raft.SnapshotFailure)
	case page.State != nil:
		l.finishSnapshot(f, raft.SnapshotFinish)
		l.rouse()
	default:
		f.outgoing.timer.Stop()
		l.readPage(f, &wire.SnapshotPage{Envelope: page.Envelope, Transfer: page.Transfer, Page: page.Page + 1})
	}
}

// finishSnapshot tells Raft the outcome, without which the follower would stall.
func (l *leadership) finishSnapshot(f *follower, status raft.SnapshotStatus) {
	l.endSnapshot(f)
	l.node.ReportSnapshot(f.ID, status)
	l.touch()
}

func (l *leadership) endSnapshot(f *follower) {
	o, h := f.outgoing, l.h
	if f.outgoing = nil; o == nil || o.view == nil {
		return
	}
	if o.timer != nil {
		o.timer.Stop()
	}
	if !o.reading {
		o.view.Close()
	}
	h.sending--
	h.env.After(0, func() {
		h.each(func(r *replica) {
			if r.lead != nil {
				r.lead.beginSnapshots()
			}
		})
	})
}

// incoming is a snapshot that is being written to a space of its own. Until it
// is whole that space is listed as trash, so a crash leaves nothing of it.
type incoming struct {
	transfer uint64
	next     uint32
	heard    time.Duration
	staging  *trash
}

func (r *replica) abandonSnapshot() {
	if r.incoming != nil {
		r.incoming.staging.inUse = false
		r.incoming = nil
	}
}

func (r *replica) receivePage(sender wire.Member, m *wire.SnapshotPage) {
	h := r.h
	ack := &wire.SnapshotAck{Envelope: r.envelope(sender), Transfer: m.Transfer, Page: m.Page}
	reply := func() { h.env.Send(sender.Peer, ack) }
	if m.Page == 0 && (r.incoming == nil || r.incoming.transfer != m.Transfer) {
		r.abandonSnapshot()
		if h.trash.inUse() < maxReceiving && !h.disk.Full() {
			r.incoming = &incoming{transfer: m.Transfer, staging: &trash{arc: r.arc(), space: h.newSpace(), inUse: true}}
			h.trash.add(r.incoming.staging)
		}
	}
	in := r.incoming
	if ack.Refused = in == nil || in.transfer != m.Transfer || m.Page > in.next; ack.Refused || m.Page < in.next {
		reply()
		return
	}
	in.next, in.heard = in.next+1, h.env.Now()
	var state snapshotState
	if h.disk.Full() || !r.stage(m.Pairs) || m.State != nil && !r.accepts(m.State, &state) {
		r.abandonSnapshot()
		ack.Refused = true
		reply()
		return
	}
	switch {
	case m.State != nil && state.applied.Index <= r.applied.Index:
		r.abandonSnapshot() // the leader has only to hear that it is not needed
		reply()
	case m.State != nil:
		r.install(&state)
		r.startOnceSaved(reply)
	case h.state.Behind():
		h.commit(reply)
	default:
		reply()
	}
}

func (r *replica) stage(pairs []wire.Pair) bool {
	for _, p := range pairs {
		rec, err := parseRecord(store.Value{Data: p.Record, Size: len(p.Record)})
		if err != nil || !rec.exists() || !r.arc().Contains(p.Position) || len(p.Key) > kv.MaxKey {
			return false
		}
		s, n := r.incoming.staging.space, name{p.Table, p.Position, p.Key}
		r.h.state.Put(s.recordKey(n), p.Record)
		r.h.indexExpiry(s, n, rec.expires)
		r.h.commitIfRipe()
	}
	r.h.saveSoon()
	return true
}

// accepts reports whether a snapshot is of this very arc, so that it overlaps no
// other replica here.
func (r *replica) accepts(data []byte, s *snapshotState) bool {
	if codec.Decode(data, s) != nil {
		return false
	}
	_, member := s.desc.Members.Get(r.id)
	return member && s.desc.Arc == r.arc() && s.desc.Generation == r.desc.Generation
}

// install switches to the new space. The caller's commit does so on disk, at once.
func (r *replica) install(s *snapshotState) {
	h, staging := r.h, r.incoming.staging
	r.incoming = nil
	if !r.blank() {
		h.trash.add(&trash{arc: r.arc(), space: r.space})
	}
	h.trash.remove(staging)
	r.shared, r.retries, r.space = s.shared, s.retries, staging.space
	r.members = h.directory.add(r.desc).desc.Members
	r.history, r.expiry.next, r.scrub = history{floor: r.version}, 0, nil
}
