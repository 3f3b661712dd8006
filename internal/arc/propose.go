package arc

import (
	"cmp"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
)

const (
	// Above throttleBytes of entries in memory, large writes wait for lagging followers,
	// but for no longer than throttleFor.
	throttleBytes = 24 << 20
	throttleFor   = 250 * time.Millisecond
)

// propose reports whether Raft took the entry.
func (l *leader) propose(entry *wire.Entry) bool {
	s := &l.h.server
	s.scratch = codec.Append(s.scratch[:0], entry)
	l.keepAwake()
	l.r.schedule()
	return l.r.node.Propose(s.scratch) == nil
}

// writeOwn commits commands that nobody has asked for, and tells done whether it did.
func (l *leader) writeOwn(commands []wire.Command, done func(applied bool)) {
	for i, cmd := range commands {
		q := &request{Request: &wire.Request{Op: cmd.Op}, position: cmd.Position, arrived: l.h.ticker.Now(), own: done}
		if i < len(commands)-1 {
			q.own = func(bool) {} // They are applied in order, so the last speaks for all.
		}
		l.writes = append(l.writes, q)
	}
	l.keepAwake()
	l.r.schedule()
}

// proposeWrites makes entries of the writes that have gathered.
func (l *leader) proposeWrites() {
	// An entry after a split's would never be applied, and Raft drops one during a hand-over.
	for len(l.writes) > 0 && !l.splitting && !l.handingOver && l.mayWrite() {
		l.declineWrites()
		n, cost := 0, 0
		for ; n < len(l.writes); n++ {
			next := machine.Cost(&l.writes[n].Op)
			if n > 0 && cost+next > machine.MaxCost {
				break
			}
			cost += next
		}
		if n == 0 || l.throttled(cost) || !l.proposeBatch(l.writes[:n:n]) {
			return
		}
		l.writes = l.writes[n:]
	}
	if len(l.writes) == 0 {
		l.writes = nil // Or the array would keep the answered requests in memory.
		l.tidied()
	}
}

func (l *leader) throttled(cost int) bool {
	waited := l.h.ticker.Now() - l.writes[0].arrived
	return cost > machine.MaxCost/2 && l.h.journal.Retained() > throttleBytes && waited < throttleFor
}

func (l *leader) proposeBatch(writes []*request) bool {
	batch := wire.Batch{Time: l.r.now(), Commands: l.h.commands.take()}
	for _, q := range writes {
		batch.Commands = append(batch.Commands, wire.Command{Stamp: q.Stamp, Position: q.position, Op: q.Op})
	}
	defer l.h.commands.give(batch.Commands)
	if !l.propose(&wire.Entry{Batch: batch}) {
		return false
	}
	l.proposed = append(l.proposed, writes)
	return true
}

func (l *leader) answerWrites(outcomes []machine.Outcome) {
	writes := l.proposed[0]
	l.proposed[0] = nil
	l.proposed = l.proposed[1:]
	for i, q := range writes {
		l.r.decide(q, outcomes[i].Answer())
	}
}

// declineWrites answers those that some member could not apply.
func (l *leader) declineWrites() {
	level, full := l.r.machine.Header().Level, l.fullVoter()
	l.writes = slices.DeleteFunc(l.writes, func(q *request) bool {
		switch {
		case machine.Needs(&q.Op) > level:
			l.h.server.decline(q, wire.TooNew, l.oldestMember().Peer)
		case !full.IsZero() && machine.Grows(&q.Op):
			l.h.server.decline(q, wire.DiskFull, full)
		default:
			return false
		}
		return true
	})
}

// fullVoter returns a live voter's peer whose disk is full, or zero.
func (l *leader) fullVoter() guid.ID {
	for _, m := range l.r.desc.Members {
		if m.Seat != wire.Learner && l.h.health.Vitals(m.Peer).Full && l.live(m) {
			return m.Peer
		}
	}
	return guid.ID{}
}

// oldestMember returns the member that supports the lowest level, as far as is known.
func (l *leader) oldestMember() wire.Member {
	return slices.MinFunc(l.r.desc.Members, func(a, b wire.Member) int {
		return cmp.Compare(l.h.health.Vitals(a.Peer).Level, l.h.health.Vitals(b.Peer).Level)
	})
}

// raiseLevel switches new commands on, once every member can apply them. It reports
// whether it has proposed that. The epoch voids the entry if a member joins meanwhile.
func (l *leader) raiseLevel() bool {
	level := l.r.machine.Header().Level
	if level >= l.h.config.Level {
		return false
	}
	supported := l.h.health.Vitals(l.oldestMember().Peer).Level
	if supported > level {
		l.changing = l.propose(&wire.Entry{Epoch: l.r.desc.Epoch.Index, Batch: wire.Batch{Level: supported}})
	}
	return l.changing
}
