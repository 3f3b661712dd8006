package machine

import (
	"errors"
	"strings"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// scanStride bounds the records that one job passes over.
const scanStride = 1 << 16

// scan reads one page of a table.
func (m *Machine) scan(op *wire.Op, from uint64, now wire.Time) Job[Reading] {
	region := m.Region()
	p := page{op: op, now: now, room: m.config.PageBytes}
	p.Result.Last = m.arc.Last()
	return newJob(m.config.Store.View(), func(view store.View) (Reading, error) {
		err := region.scan(view, name{table: op.Table, position: from}, store.WholeIf(op.Values), p.visit)
		return p.Reading, errors.Join(err, p.err)
	})
}

type page struct {
	Reading
	op         *wire.Op
	now        wire.Time
	room, seen int
	// position is that of the last record seen.
	position uint64
	err      error
}

func (p *page) full() bool {
	items := len(p.Result.Items)
	return p.room <= 0 || p.seen >= scanStride || items >= wire.MaxPage/2 || len(p.First) >= sweepPage ||
		p.op.Limit > 0 && items >= int(p.op.Limit)
}

func (p *page) visit(n name, v store.Value) bool {
	// The caller goes on from a position, so a page must not end inside one.
	if p.full() && n.position != p.position {
		p.Result.Last = n.position - 1
		return false
	}
	p.position = n.position
	p.seen++
	if !strings.HasPrefix(n.key, p.op.Key) {
		return true
	}
	rec, err := parseRecord(v)
	if err != nil {
		p.err = err
		return false
	}
	if rec.expired(p.now) {
		// To leave a key out is to say that it has expired, which must be committed first.
		if !p.op.Stale {
			p.First = append(p.First, expireCommand(n))
		}
		return true
	}
	switch {
	case n.table == wire.Intents:
		rec.value = rec.value[:min(len(rec.value), wire.TxnIDSize)]
	case !p.op.Values && !rec.manifest:
		rec.value = nil
	}
	p.Result.Items = append(p.Result.Items, rec.item(n.key, p.now))
	p.room -= len(n.key) + len(rec.value) + recordOverhead
	return true
}
