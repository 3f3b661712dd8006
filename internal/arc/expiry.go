package arc

import (
	"math"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

const (
	never     = millis(math.MaxInt64)
	sweepPage = 1024
)

// expiry tells a leader when to look for keys whose time has come.
type expiry struct {
	// next is a time before which no key of the arc expires.
	next     millis
	sweeping bool
}

func (e *expiry) note(at millis) {
	if at != 0 {
		e.next = min(e.next, at)
	}
}

// expire has a key removed through the log, if its time has still come then.
func (l *leadership) expire(n name, reader *request, then func()) {
	op := wire.Op{Op: kv.Op{Kind: wire.Expire, Key: n.key}, Table: n.table}
	l.writes = append(l.writes, &request{Request: &wire.Request{Op: op}, pos: n.pos, arrived: l.h.steady, reader: reader, then: then})
	l.stir()
	l.touch()
}

// expireAll is expire for a list that is not empty, with one call at its end.
func (l *leadership) expireAll(names []name, reader *request, then func()) {
	for _, n := range names[1:] {
		l.expire(n, nil, func() {})
	}
	l.expire(names[0], reader, then)
}

// sweepExpired removes the keys that nobody reads after their time.
func (l *leadership) sweepExpired() {
	r := l.replica
	if !r.careful || r.expiry.sweeping || !l.current || len(l.writes) > sweepPage {
		return
	}
	now, _ := r.now()
	if now < r.expiry.next {
		return
	}
	from, s, arc, view := r.expiry.next, r.space, r.arc(), r.h.state.View()
	r.expiry = expiry{next: never, sweeping: true}
	next := never
	var due []name
	var err error
	r.h.disk.Background(func() {
		defer view.Close()
		// The index is in the order of time, and shared with the arc's kin.
		kin := 0
		err = view.Scan(s.expiryKey(from, name{}), s.expiryKey(never, name{}), store.KeyOnly, func(key string, _ store.Value) bool {
			at, n := parseExpiryKey(key)
			if !arc.Contains(n.pos) {
				if kin++; kin < sweepPage || at <= now {
					return true
				}
			}
			if next = min(next, at); at <= now {
				due = append(due, n)
			}
			return at <= now && len(due) < sweepPage
		})
	}, func() {
		r.expiry.sweeping = false
		if r.expiry.next = min(r.expiry.next, next); err != nil {
			r.expiry.next = 0
			r.damaged(err)
		} else if r.lead == l && len(due) > 0 {
			l.expireAll(due, nil, func() {
				if len(due) == sweepPage {
					l.sweepExpired()
				}
			})
		}
	})
}
