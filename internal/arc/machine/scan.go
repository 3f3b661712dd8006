package machine

import (
	"cmp"
	"errors"
	"strings"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

const (
	// scanStride bounds the records that one job passes over.
	scanStride = 1 << 16
	// cursorSlack is the bits that are 0 where a page starts. The other 53 fit a double,
	// in which some Redis clients keep their cursors.
	cursorSlack = 1<<11 - 1
)

// readPage starts a Scan or a ReadLeased, unless that still waits for a transaction.
func (m *Machine) readPage(op *wire.Op, from uint64, now wire.Time) (Reading, error) {
	if op.BlockedAt != "" {
		holder, err := m.intent(userName(op.BlockedAt))
		if err != nil || holder.hides(op) {
			return m.waitForTransaction(op), err
		}
	}
	if op.Kind == wire.ReadLeased {
		return Reading{Slow: func() Job[Reading] { return m.readLeased(*op, now) }}, nil
	}
	return Reading{Slow: func() Job[Reading] { return m.scan(*op, from, now) }}, nil
}

// scan reads one page of a table.
func (m *Machine) scan(op wire.Op, from uint64, now wire.Time) Job[Reading] {
	op.Began, op.BlockedAt = cmp.Or(op.Began, m.header.Version), ""
	region, header := m.Region(), m.header
	p := page{op: &op, now: now, room: m.config.PageBytes, held: map[string]bool{}}
	p.Result.Last = m.arc.Last()
	job := newJob(m.config.Store.View(), func(view store.View) (_ Reading, err error) {
		if op.Table == wire.Users && !op.Stale && header.unfinished() {
			err = region.scan(view, name{table: wire.Intents, position: from}, store.Head, p.visitIntent)
		}
		switch {
		case err != nil || p.err != nil:
		case op.Names != nil && op.Table == wire.Users:
			p.Result.Version = header.Version
			err = p.fillByName(view, region, header.Named)
			if p.Result.Next != "" && p.Result.Next <= op.BlockedAt {
				op.BlockedAt = "" // The page has ended before that key.
			}
		case op.BlockedAt == "":
			err = region.scan(view, name{table: op.Table, position: from}, store.WholeIf(op.Values), p.visit)
		}
		return p.Reading, errors.Join(err, p.err)
	})
	return m.unlessBlocked(job, &op, from, now)
}

// unlessBlocked ends as job does, unless that has set op's BlockedAt.
func (m *Machine) unlessBlocked(job Job[Reading], op *wire.Op, from uint64, now wire.Time) Job[Reading] {
	finish := func() (Reading, error) {
		if op.BlockedAt != "" {
			return m.readPage(op, from, now) // The intent may have gone meanwhile.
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
	// held holds the keys with an intent.
	held map[string]bool
	err  error
}

// selects reports whether the scan asks for a key of its arc.
func (p *page) selects(n name) bool {
	if names := p.op.Names; names != nil && (n.position < p.op.From || n.position > names.Last || !names.Has(n.key)) {
		return false
	}
	return strings.HasPrefix(n.key, p.op.Key)
}

// visitIntent leaves in BlockedAt the least key that the scan would have to wait for.
func (p *page) visitIntent(n name, v store.Value) bool {
	if !p.selects(n) {
		return true
	}
	var holder intent
	holder, p.err = parseIntent(parseRecord(v))
	if holder.hides(p.op) {
		p.op.BlockedAt = min(n.key, cmp.Or(p.op.BlockedAt, n.key))
	}
	p.held[n.key] = true
	return p.err == nil
}

func (p *page) maxItems() int { return int(min(cmp.Or(p.op.Limit, wire.MaxPage), wire.MaxPage/2)) }

func (p *page) full() bool {
	return p.room <= 0 || p.seen >= scanStride || len(p.Result.Items) >= p.maxItems() || len(p.First) >= sweepPage
}

func (p *page) visit(n name, v store.Value) bool {
	// The caller goes on from a position, so a page must not end inside one.
	if p.full() && n.position&^cursorSlack != p.position&^cursorSlack {
		p.Result.Last = n.position&^cursorSlack - 1
		return false
	}
	p.position = n.position
	p.seen++
	if p.selects(n) {
		p.take(n, v)
	}
	return p.err == nil
}

// take adds a record to the page, unless it has expired.
func (p *page) take(n name, v store.Value) {
	rec, err := parseRecord(v)
	if err != nil {
		p.err = err
		return
	}
	// A key does not expire while a transaction holds it.
	if rec.expired(p.now) && !p.held[n.key] {
		// To leave a key out is to say that it has expired, which must be committed first.
		if !p.op.Stale {
			p.First = append(p.First, expireCommand(n))
		}
		return
	}
	switch {
	case n.table == wire.Intents:
		rec.value = rec.value[:min(len(rec.value), wire.TxnIDSize)]
	case rec.manifest:
	case !p.op.Values || len(rec.value) < rec.size:
		rec.value = nil
	}
	p.Result.Items = append(p.Result.Items, rec.item(n.key, p.now))
	p.room -= len(n.key) + len(rec.value) + recordOverhead
}
