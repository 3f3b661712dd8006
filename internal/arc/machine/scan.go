package machine

import (
	"cmp"
	"errors"
	"strings"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// scanStride bounds the records that one job passes over.
const scanStride = 1 << 16

// readPage starts a scan, unless that still waits for a transaction.
func (m *Machine) readPage(op *wire.Op, from uint64, now wire.Time) (Reading, error) {
	if op.BlockedAt != "" {
		holder, err := m.intent(userName(op.BlockedAt))
		if err != nil || holder.hides(op) {
			return m.waitForTransaction(op), err
		}
	}
	return Reading{Slow: func() Job[Reading] { return m.scan(*op, from, now) }}, nil
}

// scan reads one page of a table.
func (m *Machine) scan(op wire.Op, from uint64, now wire.Time) Job[Reading] {
	op.Began, op.BlockedAt = cmp.Or(op.Began, m.header.Version), ""
	region, mindIntents := m.Region(), op.Table == wire.Users && !op.Stale && m.header.unfinished()
	p := page{op: &op, now: now, room: m.config.PageBytes, held: map[string]bool{}}
	p.Result.Last = m.arc.Last()
	job := newJob(m.config.Store.View(), func(view store.View) (_ Reading, err error) {
		if mindIntents {
			err = region.scan(view, name{table: wire.Intents, position: from}, store.Head, p.visitIntent)
		}
		if err == nil && p.err == nil && op.BlockedAt == "" {
			err = region.scan(view, name{table: op.Table, position: from}, store.WholeIf(op.Values), p.visit)
		}
		return p.Reading, errors.Join(err, p.err)
	})
	finish := func() (Reading, error) {
		if op.BlockedAt != "" {
			return m.readPage(&op, from, now) // The intent may have gone meanwhile.
		}
		return job.Finish()
	}
	return Job[Reading]{job.Run, finish}
}

type page struct {
	Reading
	op         *wire.Op
	now        wire.Time
	room, seen int
	// position is that of the last record seen.
	position uint64
	// held holds the keys with an intent that the scan need not wait for.
	held map[string]bool
	err  error
}

func (p *page) visitIntent(n name, v store.Value) bool {
	if !strings.HasPrefix(n.key, p.op.Key) {
		return true
	}
	var holder intent
	holder, p.err = parseIntent(parseRecord(v))
	if holder.hides(p.op) {
		p.op.BlockedAt = n.key
	}
	p.held[n.key] = true
	return p.err == nil && p.op.BlockedAt == ""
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
	// A key does not expire while a transaction holds it.
	if rec.expired(p.now) && !p.held[n.key] {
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
