package arc

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	// blockFor is how long a write waits here for a transaction. Then its caller tries again,
	// well before it would take the attempt for lost, and keeps its place by its age.
	blockFor = 500 * time.Millisecond
	// maxSeniority bounds the age that a request may claim.
	maxSeniority = 10 * time.Second

	// What a transaction has left in an arc is overdue after overdueChecks checks.
	checkEvery    = 200 * time.Millisecond
	overdueChecks = 3
)

// holdBlocked sorts the writes that are not yet proposed into those that may go, and those
// that wait for a transaction.
func (l *leader) holdBlocked() {
	m := l.r.machine
	if !l.recheck || len(l.blocked) == 0 && (len(l.writes) == 0 || !m.Unfinished()) {
		return
	}
	l.recheck = false
	gate, now := m.Gate(), l.h.ticker.Now()
	for _, batch := range l.proposed {
		for _, q := range batch {
			gate.Proposed(&q.Op)
		}
	}
	waiting := slices.Concat(l.blocked, l.writes)
	slices.SortStableFunc(waiting, func(a, b *request) int { return cmp.Compare(a.rank(), b.rank()) })
	l.blocked, l.writes = nil, nil
	for _, q := range waiting {
		switch admission := gate.Admit(&q.Op, q.position); {
		case admission == machine.Admitted:
			l.writes = append(l.writes, q)
		case admission == machine.Conflicts:
			l.h.server.decline(q, wire.Conflict, guid.ID{})
		case now-q.arrived >= blockFor:
			l.h.server.decline(q, wire.Blocked, guid.ID{})
		default:
			l.blocked = append(l.blocked, q)
		}
	}
}

// rank is the time of the first try, on the ticker's time. A request that has hardly waited
// keeps its order of arrival. A Resolve goes first, so that its keys pass on in one entry.
func (q *request) rank() time.Duration {
	if q.Op.Kind == wire.Resolve {
		return math.MinInt64
	}
	return q.arrived - min(q.Waited, maxSeniority).Truncate(timing.Tick)
}

// watchUnfinished reports the arc to Config.Unfinished for as long as transactions may have
// left something in it. Their age is told by versions and this peer's timer, so no wall
// clock can keep a key blocked.
func (l *leader) watchUnfinished() {
	if l.watching || l.h.config.Unfinished == nil || !l.r.machine.Unfinished() {
		return
	}
	l.watching = true
	var versions []kv.Version
	var check func()
	check = func() {
		m := l.r.machine
		if l.resigned() || !m.Unfinished() {
			l.watching = false
			return
		}
		versions = append(versions, m.Header().Version)
		if len(versions) > overdueChecks {
			if m.UnfinishedSince(versions[0]) {
				l.h.config.Unfinished(l.r.arc(), versions[0])
			}
			versions = versions[1:]
		}
		l.h.env.After(checkEvery, check)
	}
	check()
}
