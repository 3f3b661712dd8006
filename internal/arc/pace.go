package arc

import (
	"slices"
	"time"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/arc/timing"
)

// waveGap is the longest that reads wait for the wave before them.
const waveGap = time.Millisecond

// tidyWithin is the longest that the last steps of a transaction wait for company.
const tidyWithin = 5 * time.Millisecond

// pace gathers the work of all arcs into waves. While one is under way, the next grows,
// so that under load many requests share each packet and each sync. A lone request never
// waits.
type pace struct {
	// asking says that reads have gone out for confirmation, and none has come back.
	// asked says that some went out in this Flush, which others may still join.
	asking, asked bool
	timerSet      bool
	// Leaders wait here with reads, and with writes.
	readers, writers []*leader
	stager           stager
}

// mayWrite holds proposals back while a sync is under way, which they would have to wait
// for in any case. Other arcs' leaders can keep a slow disk busy for good, so no write is
// held for more than two ticks, and none that fills an entry alone.
func (l *leader) mayWrite() bool {
	if len(l.fences) > 0 || l.awaitsCompany() {
		return false
	}
	first := l.writes[0]
	if !l.h.journal.Syncing() || first.Op.Bytes() > machine.MaxCost || l.h.ticker.Now()-first.arrived >= 2*timing.Tick {
		return true
	}
	if !l.waitsToWrite {
		l.waitsToWrite = true
		l.h.pace.writers = append(l.h.pace.writers, l)
	}
	return false
}

// awaitsCompany holds back writes that only tidy up after transactions, while nobody waits for
// them. On a busy arc they then need no entry of their own.
func (l *leader) awaitsCompany() bool {
	wanted := len(l.blocked)+len(l.reads)+len(l.confirming)+len(l.waiters)+len(l.audience.subscriptions) > 0
	if wanted || l.tidyDue || slices.ContainsFunc(l.writes, func(q *request) bool { return !q.Op.Tidies() }) {
		return false
	}
	if l.tidyTimer == nil {
		l.tidyTimer = l.h.env.After(tidyWithin, func() {
			l.tidyDue = true
			l.r.schedule()
		})
	}
	return true
}

// tidied says that no write waits any more.
func (l *leader) tidied() {
	if l.tidyTimer != nil {
		l.tidyTimer.Stop()
		l.tidyTimer, l.tidyDue = nil, false
	}
}

func (p *pace) releaseWriters() {
	for _, l := range p.writers {
		l.waitsToWrite = false
		l.r.schedule()
	}
	clear(p.writers)
	p.writers = p.writers[:0]
}

func (l *leader) mayAsk() bool {
	p := &l.h.pace
	switch {
	case len(l.followers) == 0:
		return true // It has nobody to wait for.
	case !p.asking:
		p.asked = true
		return true
	case !l.waitsToRead:
		l.waitsToRead = true
		p.readers = append(p.readers, l)
	}
	if !p.timerSet {
		p.timerSet = true
		l.h.env.After(waveGap, func() {
			p.timerSet = false
			p.releaseReaders()
		})
	}
	return false
}

func (p *pace) releaseReaders() {
	for _, l := range p.readers {
		l.waitsToRead = false
		l.r.schedule()
	}
	clear(p.readers)
	p.readers, p.asking = p.readers[:0], false
}

func (p *pace) endFlush() {
	p.asking = p.asking || p.asked
	p.asked = false
}
