package arc

import (
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/proc"
)

const (
	// pollFor is how long a poll waits for a change.
	pollFor  = 2 * time.Second
	maxPolls = 4096
)

// history is an arc's latest changes, in memory. Every replica keeps it, so a
// watcher goes on with the next leader where it stopped with the last.
type history struct {
	changes []change
	bytes   int
	// floor is the version after which no change is missing.
	floor kv.Version
}

type change struct {
	name
	record
	kind wire.Change
}

func (c *change) bytes() int { return len(c.key) + len(c.value) + 96 }

func (h *history) add(n name, rec record, kind wire.Change, limit int) {
	if n.table == wire.Chunks {
		return
	}
	h.changes = append(h.changes, change{n, rec, kind})
	if h.bytes += h.changes[len(h.changes)-1].bytes(); h.bytes <= 2*limit {
		return
	}
	drop := 0
	for ; h.bytes > limit && drop < len(h.changes)-1; drop++ {
		h.bytes -= h.changes[drop].bytes()
		h.floor = h.changes[drop].version
	}
	h.changes = slices.Delete(h.changes, 0, drop)
}

// within returns the history of a part of the arc.
func (h *history) within(a wire.Arc) history {
	part := history{floor: h.floor}
	for _, c := range h.changes {
		if a.Contains(c.pos) {
			part.changes, part.bytes = append(part.changes, c), part.bytes+c.bytes()
		}
	}
	return part
}

// poll is a watcher's request that waits for a change.
type poll struct {
	*request
	seen  kv.Version
	timer proc.Timer
}

func (l *leadership) poll(q *request) {
	p := &poll{request: q, seen: q.Op.Version}
	switch {
	case p.seen == 0:
		p.seen = l.version
		l.answerPoll(p, true)
	case l.answerPoll(p, false):
	case len(l.polls) >= maxPolls:
		l.h.decline(q, wire.Busy)
	default:
		l.polls = append(l.polls, p)
		p.timer = l.h.env.After(pollFor, func() {
			l.polls = slices.DeleteFunc(l.polls, func(other *poll) bool { return other == p })
			l.answerPoll(p, true)
		})
	}
}

func (l *leadership) wakePolls() {
	l.polls = slices.DeleteFunc(l.polls, func(p *poll) bool {
		answered := l.answerPoll(p, false)
		if answered {
			p.timer.Stop()
		}
		return answered
	})
}

// answerPoll answers if there is news or if it must, and reports whether it did.
func (l *leadership) answerPoll(p *poll, must bool) bool {
	op, changes := &p.Op, l.history.changes
	result := wire.Result{Last: l.arc().Last(), Gap: p.seen < l.history.floor}
	result.Version = l.version
	var now millis
	for _, c := range changes[sort.Search(len(changes), func(i int) bool { return changes[i].version > p.seen }):] {
		if c.table != op.Table || c.key != op.Key && (!op.Prefix || !strings.HasPrefix(c.key, op.Key)) {
			continue
		}
		if len(result.Items) == wire.MaxPage {
			result.Version = c.version - 1
			break
		}
		if c.expires != 0 && now == 0 {
			_, now = l.now()
		}
		item := c.item(c.key, now)
		item.Change = c.kind
		result.Items = append(result.Items, item)
	}
	if p.seen = l.version; len(result.Items) == 0 && !result.Gap && !must {
		return false
	}
	l.decide(p.request, result)
	return true
}
