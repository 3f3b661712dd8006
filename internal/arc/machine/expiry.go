package machine

import (
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// sweepPage bounds the keys that expire in one step. Writers wait behind them.
const sweepPage = 256

// expiry is where the search for expired keys stands. It is not replicated: a key
// expires only by a command, and the search just finds those worth proposing.
type expiry struct {
	// next is a time before which no key expires.
	next wire.Millis
	// resume is where the pass under way goes on in the index, or empty between passes.
	resume string
}

func (m *Machine) indexExpiry(n name, at wire.Millis) {
	if at != 0 {
		m.config.Store.Put(m.header.Space.expiryKey(at, n), []byte{1})
		m.expiry.next = min(m.expiry.next, at)
	}
}

func (m *Machine) unindexExpiry(n name, at wire.Millis) {
	if at != 0 {
		m.config.Store.Delete(m.header.Space.expiryKey(at, n))
	}
}

// expire removes a record whose time has come, and leaves in old what is there afterwards.
func (u *update) expire(n name, old *record) (err error) {
	switch {
	case !old.expired(u.now):
		return nil
	case n.table.OfLeases():
		return u.askToSettle(n, old)
	}
	err = u.erase(n, old, wire.Expired)
	*old = record{}
	if err == nil && n.table == wire.Locks {
		*old, err = u.get(n, store.Whole) // A waiter may have it now.
	}
	return err
}

// expireCommand removes a key only if its time has come when the command is applied.
func expireCommand(n name) wire.Command {
	return wire.Command{Position: n.position, Op: wire.Op{Op: kv.Op{Kind: wire.Expire, Key: n.key}, Table: n.table}}
}

// SweepDue reports that Sweep may find something.
func (m *Machine) SweepDue(now wire.Time) bool {
	return m.header.Dependents && (m.Sweeping() || m.expiry.next <= now.Earlier)
}

// Sweeping reports that the last Sweep stopped short of the end.
func (m *Machine) Sweeping() bool { return m.expiry.resume != "" }

// Sweep finds the next keys whose time has come, and returns the commands that remove
// them. Those that are not applied are found again. One sweep runs at a time.
func (m *Machine) Sweep(now wire.Time) Job[[]wire.Command] {
	region := m.Region()
	if !m.Sweeping() {
		m.expiry = expiry{next: never, resume: region.Space.expiryKey(m.expiry.next, name{})}
	}
	from := m.expiry.resume
	search := newJob(m.config.Store.View(), func(view store.View) (sweep, error) {
		s := sweep{arc: region.Arc, now: now.Earlier, expiry: expiry{next: never}}
		err := view.Scan(from, region.Space.expiryKey(never, name{}), store.KeyOnly, s.visit)
		return s, err
	})
	finish := func() ([]wire.Command, error) {
		s, err := search.Finish()
		if err != nil {
			m.expiry = expiry{}
			return nil, err
		}
		m.expiry = expiry{next: min(m.expiry.next, s.next), resume: s.resume}
		return m.expireCommands(s.due), nil
	}
	return Job[[]wire.Command]{search.Run, finish}
}

// expireCommands also drops entries of the index that no record has. Damage can leave
// such, and no command would remove them. Each comes first in some sweep, so the others
// need no check while the first is sound.
func (m *Machine) expireCommands(due []string) (commands []wire.Command) {
	for _, key := range due {
		at, n := parseExpiryKey(key)
		if len(commands) == 0 {
			rec, err := m.load(n, store.Head)
			if err == nil && rec.expires != at {
				m.unindexExpiry(n, at)
				continue
			}
		}
		commands = append(commands, expireCommand(n))
	}
	return commands
}

// sweep reads the index, which is in the order of time, and which the arcs that split
// from one parent share.
type sweep struct {
	expiry
	arc  wire.Arc
	now  wire.Millis
	due  []string
	seen int
}

func (s *sweep) visit(key string, _ store.Value) bool {
	if len(s.due) == sweepPage || s.seen == scanStride {
		s.resume = key
		return false
	}
	s.seen++
	at, n := parseExpiryKey(key)
	ours := s.arc.Contains(n.position)
	// Another arc's key still bounds when ours expire, so the search need not reach them.
	if at > s.now && (ours || s.seen > sweepPage) {
		s.next = min(s.next, at)
		return false
	}
	if ours {
		s.next = min(s.next, at)
		s.due = append(s.due, key)
	}
	return true
}
