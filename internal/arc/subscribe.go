package arc

import (
	"cmp"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
)

const (
	// A peer renews at renewalsPerRound leaders a round, but at each within renewWithin rounds.
	renewalsPerRound = 16
	renewWithin      = 20
	// maxUnanswered renewals in a row may get no answer before the leader is given up.
	maxUnanswered = 2
)

// subscriber carries this peer's Awaits to their leaders. While nothing changes, all that
// it sends is one Renew to each of those peers, which wakes no arc. The answer shows
// whether a peer still runs and leads, and makes up for any message that was lost.
type subscriber struct {
	h       *Host
	lastID  uint64
	byID    map[uint64]*await
	byPlace map[awaitPlace]*await
	// peers holds those with an Await, the one whose renewal is due first at the front.
	peers []*awaitedPeer
}

type awaitPlace struct {
	table wire.Table
	from  uint64
}

type await struct {
	id    uint64
	op    wire.Op
	done  func(wire.Result)
	peer  *awaitedPeer
	began time.Duration
}

type awaitedPeer struct {
	id         guid.ID
	awaits     []*await
	unanswered int
}

func newSubscriber(h *Host) subscriber {
	return subscriber{h: h, byID: map[uint64]*await{}, byPlace: map[awaitPlace]*await{}}
}

func (s *subscriber) await(op wire.Op, done func(wire.Result)) {
	m := &wire.Subscribe{Table: op.Table, Version: op.Version, Within: op.Watch.Within, Patterns: op.Watch.Report}
	leader := s.leaderOf(op.From)
	if len(m.Patterns) == 0 {
		leader = guid.ID{}
	}
	place := awaitPlace{op.Table, op.From}
	if old := s.byPlace[place]; old != nil {
		s.end(old, wire.Result{Status: wire.Unavailable})
		if old.peer.id == leader {
			m.Replaces = old.id
		} else {
			s.h.sendWatch(old.peer.id, &wire.Subscribe{Replaces: old.id})
		}
	}
	if leader.IsZero() {
		s.h.env.After(0, func() { done(wire.Result{Status: wire.Unavailable}) })
		return
	}
	if s.lastID == 0 {
		s.lastID = s.h.env.Rand().Uint64() >> 1 // So that no run takes an earlier one's news.
	}
	s.lastID++
	m.ID = s.lastID
	a := &await{id: m.ID, op: op, done: done, peer: s.peer(leader), began: s.h.env.Now()}
	a.peer.awaits = append(a.peer.awaits, a)
	s.byID[a.id], s.byPlace[place] = a, a
	s.h.sendWatch(leader, m)
}

// leaderOf returns the peer that is taken to lead a position's arc, or zero.
func (s *subscriber) leaderOf(position uint64) guid.ID {
	if r := s.h.replicas.holder(position); r != nil && r.lead != nil {
		return s.h.self
	}
	if route := s.h.directory.Lookup(position); route != nil {
		return route.Leader
	}
	return guid.ID{}
}

func (s *subscriber) find(id guid.ID) *awaitedPeer {
	if i := slices.IndexFunc(s.peers, func(p *awaitedPeer) bool { return p.id == id }); i >= 0 {
		return s.peers[i]
	}
	return nil
}

func (s *subscriber) peer(id guid.ID) *awaitedPeer {
	p := s.find(id)
	if p == nil {
		p = &awaitedPeer{id: id}
		s.peers = append(s.peers, p)
	}
	return p
}

func (s *subscriber) end(a *await, result wire.Result) {
	delete(s.byID, a.id)
	delete(s.byPlace, awaitPlace{a.op.Table, a.op.From})
	a.peer.awaits = slices.DeleteFunc(a.peer.awaits, func(other *await) bool { return other == a })
	s.h.env.After(0, func() { a.done(result) })
}

func (s *subscriber) receiveNews(m *wire.News) {
	if a := s.byID[m.ID]; a != nil {
		s.end(a, m.Result)
	}
}

func (s *subscriber) receiveRenewed(from guid.ID, m *wire.Renewed) {
	if p := s.find(from); p != nil {
		p.unanswered = 0
	}
	for _, held := range m.Subscriptions {
		switch a := s.byID[held.ID]; {
		case a == nil:
		case held.Quiet == 0:
			s.end(a, wire.Result{Status: wire.Unavailable})
		case a.op.Watch.Quiet != nil:
			a.op.Watch.Quiet.Store(max(a.op.Watch.Quiet.Load(), uint64(held.Quiet)))
		}
	}
}

// giveUp ends the Awaits at a peer that will not answer.
func (s *subscriber) giveUp(id guid.ID) {
	p := s.find(id)
	for p != nil && len(p.awaits) > 0 {
		p.unanswered = 0
		s.end(p.awaits[0], wire.Result{Status: wire.Unavailable})
	}
}

// suspect asks at once, since the peer may have died or restarted.
func (s *subscriber) suspect(id guid.ID) {
	if p := s.find(id); p != nil {
		s.renew(p, 0)
	}
}

// renew asks about the Awaits of at least that age, and reports whether there are any.
func (s *subscriber) renew(p *awaitedPeer, age time.Duration) bool {
	m := &wire.Renew{}
	for _, a := range p.awaits[:min(len(p.awaits), wire.MaxRenewed)] {
		if s.h.env.Now()-a.began >= age {
			m.Subscriptions = append(m.Subscriptions, wire.Subscription{ID: a.id})
		}
	}
	if len(m.Subscriptions) > 0 {
		s.h.sendWatch(p.id, m)
	}
	return len(m.Subscriptions) > 0
}

func (s *subscriber) round() {
	s.peers = slices.DeleteFunc(s.peers, func(p *awaitedPeer) bool { return len(p.awaits) == 0 })
	// A peer that owes an answer is asked in every round.
	slices.SortStableFunc(s.peers, func(a, b *awaitedPeer) int { return cmp.Compare(b.unanswered, a.unanswered) })
	due := min(len(s.peers), max(renewalsPerRound, len(s.peers)/renewWithin+1))
	for _, p := range s.peers[:due] {
		if p.unanswered >= maxUnanswered {
			s.giveUp(p.id)
			continue
		}
		// A Renew could overtake a younger Subscribe.
		if s.renew(p, timing.Round/2) {
			p.unanswered++
		}
	}
	s.peers = slices.Concat(s.peers[due:], s.peers[:due])
}
