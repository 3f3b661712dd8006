package arc

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	// maxSubscribedBytes bounds the subscriptions at all arcs that a peer leads.
	maxSubscribedBytes = 64 << 20
	// unrenewedFor is how long a subscription lasts that nobody asks about.
	unrenewedFor = 3 * renewWithin * timing.Round
)

// publisher holds the subscriptions at the arcs that this peer leads. A watching peer has
// one for each arc, however many its watchers. Each gets one answer, so a slow peer
// makes nothing pile up here.
type publisher struct {
	h      *Host
	held   map[subscriptionID]*subscription
	bytes  int
	rounds int
}

type subscriptionID struct {
	peer guid.ID
	id   uint64
}

type subscription struct {
	subscriptionID
	// poll asks for what it waits for.
	poll      wire.Op
	l         *leader
	renewedAt time.Duration
	ended     bool
}

// audience is one leader's part of the publisher.
type audience struct {
	// subscriptions may hold some that have ended. The rest have seen all up to version.
	subscriptions []*subscription
	version       kv.Version
	level         wire.Level
	interests
}

func (p *publisher) subscribe(from guid.ID, m *wire.Subscribe) {
	if old := p.held[subscriptionID{from, m.Replaces}]; old != nil {
		p.drop(old)
	}
	s := &subscription{subscriptionID: subscriptionID{from, m.ID}, renewedAt: p.h.env.Now(), poll: wire.Op{
		Op: kv.Op{Kind: wire.Poll, Version: m.Version}, Table: m.Table, From: m.Within.First(),
		Watch: &wire.Watch{Within: m.Within, Report: m.Patterns},
	}}
	if len(m.Patterns) == 0 || p.held[s.subscriptionID] != nil {
		return
	}
	r := p.h.replicas.holder(s.poll.From)
	if r == nil || r.lead == nil || !r.lead.takes(&s.poll) || p.bytes > maxSubscribedBytes {
		p.answer(s, wire.Result{Status: wire.Unavailable})
		return
	}
	s.l = r.lead
	p.held[s.subscriptionID] = s
	p.bytes += s.poll.Bytes()
	s.l.noteUse(m.Table, m.Patterns)
	p.check(s, r.now())
	if !s.ended {
		s.l.audience.add(s)
	}
}

func (a *audience) add(s *subscription) {
	if len(a.subscriptions) == cap(a.subscriptions) {
		a.compact()
	}
	a.subscriptions = append(a.subscriptions, s)
}

func (a *audience) compact() {
	a.subscriptions = slices.DeleteFunc(a.subscriptions, func(s *subscription) bool { return s.ended })
}

// takes reports that a subscription needs nothing that only a Poll can do.
func (l *leader) takes(poll *wire.Op) bool {
	return l.current && !l.audience.lapsing && machine.Valid(poll) && poll.Version != 0 &&
		poll.Watch.Within.Bits >= l.r.arc().Bits && l.r.machine.Follows(poll.Table, poll.Watch.Report)
}

// check answers a subscription if there is news for it. A leader that has been deposed
// unawares may be late with news, but has applied only what is committed.
func (p *publisher) check(s *subscription, now wire.Time) {
	switch reading := s.l.r.machine.Changes(&s.poll, now); {
	case reading.Slow != nil || reading.Result.Gap:
		p.answer(s, wire.Result{Status: wire.Unavailable})
	case len(reading.Result.Items) > 0 || reading.Result.More:
		p.answer(s, reading.Result)
	}
}

func (p *publisher) answer(s *subscription, result wire.Result) {
	if s.l != nil {
		p.drop(s)
	}
	p.h.sendWatch(s.peer, &wire.News{ID: s.id, Result: result})
}

func (p *publisher) drop(s *subscription) {
	s.ended = true
	delete(p.held, s.subscriptionID)
	p.bytes -= s.poll.Bytes()
}

// publish follows the entries that the leader has just applied.
func (l *leader) publish() {
	a, header := &l.audience, l.r.machine.Header()
	seen, raised := a.version, a.level != header.Level
	a.version, a.level = header.Version, header.Level
	switch {
	case len(a.subscriptions) == 0:
	case raised:
		l.endSubscriptions() // Their Polls will have the keys followed.
	case l.r.machine.WatchedSince(seen):
		a.compact()
		now := l.r.now()
		for _, s := range a.subscriptions {
			s.poll.Version = max(s.poll.Version, seen)
			l.h.publisher.check(s, now)
		}
	}
}

func (l *leader) endSubscriptions() {
	l.audience.compact()
	for _, s := range l.audience.subscriptions {
		l.h.publisher.answer(s, wire.Result{Status: wire.Unavailable})
	}
	l.audience.subscriptions = nil
}

func (p *publisher) renew(from guid.ID, m *wire.Renew) {
	answer := &wire.Renewed{Subscriptions: make([]wire.Subscription, len(m.Subscriptions))}
	for i, asked := range m.Subscriptions {
		answer.Subscriptions[i].ID = asked.ID
		if s := p.held[subscriptionID{from, asked.ID}]; s != nil {
			s.renewedAt, answer.Subscriptions[i].Quiet = p.h.env.Now(), s.l.audience.version
		}
	}
	p.h.sendWatch(from, answer)
}

func (p *publisher) round() {
	for l := range p.h.replicas.leaders() {
		for _, s := range l.audience.subscriptions {
			if !s.ended && p.h.env.Now()-s.renewedAt > unrenewedFor {
				p.drop(s)
			}
		}
		l.audience.compact()
		if !l.r.desc.Members.Majority(l.live) {
			l.endSubscriptions()
		}
		l.reviewInterests()
	}
	p.rounds++
	if p.rounds%claimRounds == 0 {
		p.claimLead()
	}
}
