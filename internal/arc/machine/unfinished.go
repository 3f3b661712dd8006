package machine

import (
	"bytes"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// Intents and decisions are few and short-lived, and every write asks about them. So the
// machine keeps in memory those that it has made itself. Some that the store has may be
// missing there, as after a start, which the header's count tells.

func ofTransactions(table wire.Table) bool { return table == wire.Intents || table == wire.Decisions }

// unfinished is false if the arc surely has no intent and no decision. Then single
// operations pay nothing for transactions.
func (h *Header) unfinished() bool { return h.Size.Unfinished != 0 || h.Size.Estimated }

// Unfinished reports that transactions may have left something in the arc.
func (m *Machine) Unfinished() bool { return m.header.unfinished() }

// UnfinishedSince reports that transactions may have left something with at most that version.
func (m *Machine) UnfinishedSince(version kv.Version) bool {
	if !m.knowsUnfinished() {
		return true
	}
	for _, rec := range m.unfinished {
		if rec.version <= version {
			return true
		}
	}
	return false
}

func (m *Machine) knowsUnfinished() bool {
	return !m.header.Size.Estimated && int64(len(m.unfinished)) == m.header.Size.Unfinished
}

// recallUnfinished reports whether memory can answer for the store.
func (m *Machine) recallUnfinished(n name, depth store.Depth) (rec record, known bool) {
	if !ofTransactions(n.table) || !m.knowsUnfinished() {
		return record{}, false
	}
	rec = m.unfinished[n]
	return rec, depth == store.Head || len(rec.value) == rec.size
}

func (m *Machine) noteUnfinished(c *change) {
	switch {
	case !ofTransactions(c.table):
	case c.kind != wire.Written:
		delete(m.unfinished, c.name)
	default:
		rec := c.record
		if rec.size > store.SmallSize {
			rec.value = bytes.Clone(rec.value[:store.HeadSize])
		}
		if m.unfinished == nil {
			m.unfinished = map[name]record{}
		}
		m.unfinished[c.name] = rec
	}
}
