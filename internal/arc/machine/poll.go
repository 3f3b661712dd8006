package machine

import (
	"cmp"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

func validWatch(op *wire.Op) bool {
	return op.Kind == wire.Poll && op.Pin == nil && op.Table.Watchable() && op.From == op.Watch.Within.First()
}

// poll returns the arc's version, and with an operand the changes that a watcher has not seen.
func (m *Machine) poll(op *wire.Op, now wire.Time) Reading {
	if op.Watch != nil && !m.Follows(op.Table, op.Watch.Follow) {
		return Reading{First: []wire.Command{m.interestCommand(wire.Follow, op.Table, op.Watch.Follow)}, Again: true}
	}
	return m.Changes(op, now)
}

// Changes answers a Poll, whatever it asks to have followed. It never sets First or Next.
func (m *Machine) Changes(op *wire.Op, now wire.Time) Reading {
	p := changePage{op: op, now: now, room: m.config.PageBytes}
	p.Version, p.Last = m.header.Version, m.arc.Last()
	if op.Watch == nil || op.Version == 0 {
		return Reading{Result: p.Result}
	}
	p.room = min(p.room, int(cmp.Or(op.Watch.PageBytes, wire.MaxFrame)))
	switch m.sourceOf(op) {
	case lost:
		p.Gap = true
	case inMemory:
		p.fill(m.history.after(op.Version))
	case inArchive:
		r := m.history.recalled
		if !r.has(op.Version) {
			return Reading{Slow: func() Job[Reading] { return m.archivePage(p) }}
		}
		r.used, p.Version, p.More = true, r.upTo, r.upTo < m.header.Version
		p.fill(r.after(op.Version))
	case unchanged:
	}
	return Reading{Result: p.Result}
}

// source says where the changes of a Poll are.
type source uint8

const (
	unchanged source = iota
	inMemory
	inArchive
	lost
)

func (m *Machine) sourceOf(op *wire.Op) source {
	// A recovery may have taken back changes that the watcher has seen.
	if wire.GenerationOf(op.Version) != wire.GenerationOf(m.header.Version) || op.Version > m.header.Version {
		return lost
	}
	if op.Version >= m.history.floor {
		return inMemory
	}
	w, found := &m.header.Watched, unchanged
	for _, p := range op.Watch.Report {
		switch f := w.covering(op.Table, p); {
		case f == nil || f.since > op.Version:
			return lost
		case f.last <= op.Version:
			// However much else has been trimmed, a quiet key has lost nothing.
		case w.floor > op.Version:
			return lost
		default:
			found = inArchive
		}
	}
	return found
}

func (m *Machine) archivePage(p changePage) Job[Reading] {
	region, found := m.Region(), &recalled{upTo: p.Version, used: true}
	if within := p.op.Watch.Within; within.Bits > region.Arc.Bits {
		region.Arc = within
	}
	read := newJob(m.config.Store.View(), func(view store.View) (_ Reading, err error) {
		found.history, err = readArchive(view, region, p.op.Version)
		p.fill(found.changes)
		return Reading{Result: p.Result}, err
	})
	finish := func() (Reading, error) {
		reading, err := read.Finish()
		if err == nil && region.Arc == m.arc && !m.history.recalled.has(p.op.Version) {
			m.history.recalled = found
		}
		return reading, err
	}
	return Job[Reading]{read.Run, finish}
}

func (c *change) reportedBy(op *wire.Op) bool {
	return c.table == op.Table && op.Watch.Within.Contains(c.position) && op.Watch.Report.Match(c.key)
}

// changePage is the answer to a Poll, as it is being filled.
type changePage struct {
	wire.Result
	op   *wire.Op
	now  wire.Time
	room int
}

func (p *changePage) fill(changes []change) {
	for i := range changes {
		c := &changes[i]
		if !c.reportedBy(p.op) {
			continue
		}
		if p.room <= 0 || len(p.Items) == wire.MaxPage {
			p.Version, p.More = c.version-1, true
			return
		}
		item := c.item(c.key, p.now)
		item.Change = c.kind
		p.Items = append(p.Items, item)
		p.room -= len(c.key) + len(c.value) + recordOverhead
	}
}
