package arc

import (
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/wire"
)

const (
	// maxHeldBytes bounds the requests that a peer has taken on and not answered.
	maxHeldBytes = 48 << 20
	maxSessions  = 1 << 14
)

// request is an attempt that this peer has taken on, or a write of a leader's own.
type request struct {
	*wire.Request
	from     guid.ID
	position uint64
	arrived  time.Duration // on the ticker's time
	// own is set for a leader's own write, and learns whether that leader applied it.
	own func(applied bool)
}

// server takes on requests, and sees that each gets one answer.
type server struct {
	h *Host
	// attempts holds each session's latest attempt.
	attempts map[uint64]uint64
	// held counts the bytes of requests that wait for an answer.
	held int
	// slowReads counts the reads off the event loop, and slowQueue holds those that wait to be.
	slowReads int
	slowQueue []queuedRead
	// scratch is for encoding a proposal, of which Raft takes a copy.
	scratch []byte
}

// receive handles another peer's request. A status other than OK declines it.
func (s *server) receive(from guid.ID, m *wire.Request, status wire.Status) {
	// A refusal must be the last word on an attempt, so a duplicate is not made.
	if !s.h.serving() || m.Attempt <= s.attempts[m.Session] {
		return
	}
	if len(s.attempts) >= maxSessions {
		clear(s.attempts)
	}
	s.attempts[m.Session] = m.Attempt
	switch {
	case status != wire.OK:
	case m.Needs > s.h.config.Level:
		status = wire.TooNew
	case !machine.Valid(&m.Op):
		status = wire.Invalid
	}
	s.serve(&request{Request: m, from: from, position: m.Op.Position()}, status)
}

func (s *server) serve(q *request, status wire.Status) {
	h := s.h
	q.arrived = h.ticker.Now()
	s.held += q.Op.Bytes()
	if status == wire.OK && s.held > maxHeldBytes {
		status = wire.Busy
	}
	if status != wire.OK {
		s.decline(q, status, h.self)
		return
	}
	if q.Op.ToHolder() {
		h.pins.serve(h, q)
		return
	}
	if q.Op.AnyReplica() && !q.Op.OfPin() {
		if r := h.readable(q.position); r != nil {
			r.read(q, r.now())
			return
		}
	}
	switch r := h.replicas.holder(q.position); {
	case r == nil || r.retired || r.halted != nil:
		a := &wire.Answer{Verdict: wire.Elsewhere, Retired: r != nil && r.retired}
		if route := h.directory.Lookup(q.position); route != nil {
			a.Descriptor = route.Descriptor
		}
		s.answer(q, a)
	case r.lead != nil:
		r.lead.accept(q)
	default:
		r.election.serve(q)
	}
}

// readable returns the best copy of a position that this peer has, or nil.
func (h *Host) readable(position uint64) *replica {
	if r := h.replicas.holder(position); r != nil && !r.blank() {
		return r
	}
	return h.backups.covering(wire.ArcOf(position, wire.MaxBits))
}

func (s *server) answer(q *request, a *wire.Answer) {
	h := s.h
	if q.own != nil {
		q.own(a.Verdict == wire.Decided)
		return
	}
	s.held -= q.Op.Bytes()
	a.Session, a.Attempt = q.Session, q.Attempt
	if q.from == h.self {
		h.client.Deliver(a)
		return
	}
	if r := h.replicas.holder(q.position); r != nil && r.lead != nil && r.desc.Epoch.Index != q.Epoch {
		a.Descriptor = r.desc
	}
	h.env.Send(q.from, a)
}

// decline says that an attempt was not made, and which peer was the reason.
func (s *server) decline(q *request, status wire.Status, blocker guid.ID) {
	s.answer(q, &wire.Answer{Verdict: wire.Declined, Result: wire.Result{Status: status, Blocker: blocker}})
}

func (r *replica) decide(q *request, a wire.Answer) {
	a.Arc, a.Index = r.arc(), r.applied.Index
	r.h.server.answer(q, &a)
}

func (r *replica) redirect(q *request, verdict wire.Verdict) {
	a := &wire.Answer{Verdict: verdict, Descriptor: r.desc}
	if leader, ok := r.member(r.leader); ok && r.leader != r.id {
		a.Leader = leader.Peer
	}
	r.h.server.answer(q, a)
}
