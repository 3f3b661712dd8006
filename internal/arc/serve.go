package arc

import (
	"encoding/binary"
	"errors"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

const (
	// maxEntryBytes bounds a log entry of more than one write.
	maxEntryBytes = 128 << 10
	// maxTouches bounds them in an entry, because each rewrites a whole value.
	maxTouches = 16
	// maxHeldBytes bounds the requests that a peer has taken on and not answered.
	maxHeldBytes = 48 << 20
	maxSessions  = 1 << 14
	// maxLargeReads bounds those off the event loop. More hold the loop up instead.
	maxLargeReads = 16
	// throttleFor is the longest that a large write waits for a lagging follower.
	throttleFor = 250 * time.Millisecond
)

// request is an attempt that this peer has taken on.
type request struct {
	*wire.Request
	from    guid.ID
	pos     uint64
	arrived time.Duration // steady
	// then, if set, marks a write of the leader's own, and runs once it is applied.
	then func()
	// reader is the read that such a write was made for, if any.
	reader *request
}

func opBytes(op *wire.Op) int { return len(op.Key) + len(op.Value) + 256 }

func (q *request) name() name { return name{q.Op.Table, q.pos, q.Op.Key} }

// check returns why an operation cannot be made, or OK.
func check(op *wire.Op) wire.Status {
	ok := op.Table < wire.Tables && len(op.Key) <= kv.MaxKey && len(op.Value) <= kv.MaxInline &&
		op.If <= kv.IfVersion && op.TTL >= 0 && op.TTL <= kv.MaxTTL
	switch {
	case op.Kind == wire.Scan || op.Kind == wire.Poll:
	case op.Kind > kv.Touch || op.Key == "":
		ok = false
	case op.Manifest:
		ok = ok && op.Kind == kv.Put && op.Table == wire.Users && len(op.Value) >= wire.UploadIDSize &&
			binary.BigEndian.Uint64(op.Value) == op.Position()
	}
	if !ok {
		return wire.Invalid
	}
	return wire.OK
}

// requested handles another peer's request.
func (h *Host) requested(from guid.ID, m *wire.Request) {
	// A refusal must be the last word on an attempt, so a repeat is not made.
	if h.disk == nil || h.journal.stalled() || m.Attempt <= h.attempts[m.Session] {
		return
	}
	if len(h.attempts) >= maxSessions {
		clear(h.attempts)
	}
	h.attempts[m.Session] = m.Attempt
	status := check(&m.Op)
	if status == wire.OK && h.config.Allow != nil && !h.config.Allow(from, &m.Op) {
		status = wire.Denied
	}
	h.serve(&request{Request: m, from: from, pos: m.Op.Position()}, status)
}

func (h *Host) serve(q *request, status wire.Status) {
	q.arrived = h.steady
	if h.held += opBytes(&q.Op); h.held > maxHeldBytes && status == wire.OK {
		status = wire.Busy
	}
	r := h.holder(q.pos)
	switch {
	case status != wire.OK:
		h.decline(q, status)
	case r != nil && q.Op.Stale && !q.Op.Writes() && q.Op.Kind != wire.Poll && !r.blank():
		r.read(q)
	case r == nil || r.retired:
		a := &wire.Answer{Verdict: wire.Elsewhere}
		if route := h.directory.lookup(q.pos); route != nil {
			a.Descriptor = route.desc
		}
		h.answer(q, a)
	case r.lead != nil:
		r.lead.accept(q)
	default:
		if r.want(); r.leader != 0 && !q.Doubt && h.steady-r.wait.since < heartbeat {
			r.redirect(q, wire.Elsewhere)
		} else {
			r.wait.parked = append(r.wait.parked, q)
			r.wake()
		}
	}
}

func (h *Host) answer(q *request, a *wire.Answer) {
	h.held -= opBytes(&q.Op)
	a.Session, a.Attempt = q.Session, q.Attempt
	if q.from == h.self {
		h.client.inbox = append(h.client.inbox, a)
		return
	}
	if r := h.holder(q.pos); r != nil && r.lead != nil && r.desc.Epoch.Index != q.Epoch {
		a.Descriptor = r.desc
	}
	h.env.Send(q.from, a)
}

func (h *Host) decline(q *request, status wire.Status) {
	h.answer(q, &wire.Answer{Verdict: wire.Declined, Result: wire.Result{Status: status}})
}

func (r *replica) decide(q *request, result wire.Result) {
	r.h.answer(q, &wire.Answer{Result: result, Arc: r.arc(), Index: r.applied.Index})
}

func (r *replica) redirect(q *request, verdict wire.Verdict) {
	if q.then != nil {
		if q = q.reader; q == nil {
			return
		}
	}
	a := &wire.Answer{Verdict: verdict, Descriptor: r.desc}
	if m, ok := r.member(r.leader); ok && r.leader != r.id {
		a.Leader = m.Peer
	}
	r.h.answer(q, a)
}

func (l *leadership) accept(q *request) {
	l.stir()
	switch {
	case !l.desc.Members.Majority(l.live):
		// A write that is never proposed is known to be not done.
		l.redirect(q, wire.Elsewhere)
		return
	case !q.Op.Writes():
		l.reads = append(l.reads, q)
	case (q.Op.Kind == kv.Put || q.Op.Kind == kv.Add) && l.full():
		l.h.decline(q, wire.DiskFull)
	default:
		l.writes = append(l.writes, q)
	}
	l.demand.count(q.from)
	l.touch()
}

func (l *leadership) full() bool {
	for _, m := range l.desc.Members {
		if m.Seat != wire.Learner && l.h.peers.vitalsOf(m.Peer).Full && l.live(m) {
			return true
		}
	}
	return false
}

// work proposes the writes and asks about the reads that have gathered.
func (l *leadership) work() {
	// Until an entry of this term is applied, the commit index may be behind. The
	// library does not check that for a single voter.
	if !l.current {
		return
	}
	if l.review {
		l.review = false
		l.place()
	}
	for len(l.writes) > 0 && !l.splitting && !l.handingOver && l.mayWrite() && l.proposeWrites() {
	}
	if len(l.reads) > 0 && l.mayAsk() {
		l.askRaft()
		l.confirming = append(l.confirming, readBatch{seq: l.readSeq, reads: l.reads})
		l.reads = nil
	}
}

// askRaft asks for a majority's word that this replica still leads.
func (l *leadership) askRaft() {
	l.readSeq++
	l.node.ReadIndex(binary.BigEndian.AppendUint64(nil, l.readSeq))
}

func (l *leadership) proposeWrites() bool {
	n, size, touches := 0, 0, 0
	for ; n < len(l.writes) && touches < maxTouches && (n == 0 || size+opBytes(&l.writes[n].Op) <= maxEntryBytes); n++ {
		if size += opBytes(&l.writes[n].Op); l.writes[n].Op.Kind == kv.Touch {
			touches++
		}
	}
	if size > maxEntryBytes/2 && l.h.journal.retained > throttleBytes && l.h.steady-l.writes[0].arrived < throttleFor {
		return false
	}
	batch := l.writes[:n:n]
	p := proposal{commands: make([]command, n)}
	p.earlier, p.later = l.now()
	for i, q := range batch {
		p.commands[i] = command{q.Stamp, q.pos, q.Op}
	}
	l.h.scratch = codec.Append(l.h.scratch[:0], &p) // Raft takes a copy.
	if l.node.Propose(l.h.scratch) != nil {
		return false
	}
	l.proposed = append(l.proposed, batch)
	if l.writes = l.writes[n:]; len(l.writes) == 0 {
		l.writes = nil
	}
	return true
}

// readBatch is reads that wait for a majority to confirm the leader, and then
// for the commit index of that moment to be applied.
type readBatch struct {
	seq, index uint64
	reads      []*request
}

func (l *leadership) confirm(states []raft.ReadState) {
	if len(states) > 0 {
		l.h.releaseReaders()
	}
	for _, s := range states {
		// An answer holds for all earlier reads too. The library forgets those that
		// were waiting when the arc shrank to one voter.
		for i := range l.confirming {
			if b := &l.confirming[i]; b.index == 0 && b.seq <= binary.BigEndian.Uint64(s.RequestCtx) {
				b.index = s.Index
			}
		}
	}
	// A split ends the leadership, so the arc is still the one that was asked.
	for l.lead == l && len(l.confirming) > 0 && l.confirming[0].index != 0 && l.confirming[0].index <= l.applied.Index {
		reads := l.confirming[0].reads
		l.confirming[0].reads = nil
		l.confirming = l.confirming[1:]
		for _, q := range reads {
			if l.lead == l {
				l.read(q)
			} else {
				l.redirect(q, wire.Elsewhere)
			}
		}
	}
}

// read answers from the applied state.
func (r *replica) read(q *request) {
	switch q.Op.Kind {
	case wire.Scan:
		r.scan(q)
		return
	case wire.Poll:
		r.lead.poll(q)
		return
	}
	depth := store.Head
	if q.Op.Kind == kv.Get {
		depth = store.Quick
	}
	rec, err := r.record(q.name(), depth)
	if err != nil {
		r.readFailed(q, err)
		return
	}
	var earlier, later millis
	if rec.expires != 0 {
		earlier, later = r.now()
	}
	switch {
	case rec.expired(earlier) && !q.Op.Stale:
		// The next leader's clocks may be behind, and it must not bring the key back.
		r.lead.expire(q.name(), q, func() { r.read(q) })
	case !rec.exists() || rec.expired(earlier):
		r.decide(q, wire.Result{Status: wire.NotFound})
	default:
		result := wire.Result{Manifest: rec.manifest}
		result.Version, result.Size, result.TTL = rec.version, int64(rec.size), rec.ttl(later)
		if q.Op.Kind == kv.Get || rec.manifest {
			result.Value = rec.value
		}
		if q.Op.Kind == kv.Get && len(rec.value) < rec.size {
			r.readLarge(q, result)
		} else {
			r.decide(q, result)
		}
	}
}

// readLarge fills in a value off the event loop, because it may come from the disk.
func (r *replica) readLarge(q *request, result wire.Result) {
	h, key, view := r.h, r.space.recordKey(q.name()), r.h.state.View()
	var err error
	work := func() {
		defer view.Close()
		var found store.Value
		err = view.Scan(key, key+"\x00", store.Whole, func(_ string, v store.Value) bool { found = v; return false })
		if rec, _ := parseRecord(found); err == nil && rec.version != result.Version {
			err = store.ErrDamaged
		} else {
			result.Value = rec.value
		}
	}
	done := func() {
		if h.largeReads--; err != nil {
			r.readFailed(q, err)
		} else {
			r.decide(q, result)
		}
	}
	if h.largeReads++; h.largeReads <= maxLargeReads {
		h.disk.Background(work, done)
	} else {
		work()
		done()
	}
}

// readFailed sends a read to another replica, if there is one.
func (r *replica) readFailed(q *request, err error) {
	if errors.Is(err, store.ErrDamaged) && r.damaged(err) {
		r.redirect(q, wire.Elsewhere)
	} else {
		r.h.decline(q, wire.Damaged)
	}
}
