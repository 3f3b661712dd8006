package arc

import (
	"errors"
	"strings"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

const (
	maxScans = 64
	// scanStride bounds the records that one page passes over.
	scanStride = 1 << 16
)

// scan answers with one page of records, which it reads off the event loop.
func (r *replica) scan(q *request) {
	h := r.h
	if h.scans >= maxScans {
		h.decline(q, wire.Busy)
		return
	}
	h.scans++
	l, view := r.lead, h.state.View()
	p := page{op: &q.Op, result: wire.Result{Last: r.arc().Last()}, room: h.config.Limits.PageBytes}
	p.earlier, p.later = r.now()
	from, to := r.space.recordKey(name{q.Op.Table, q.pos, ""}), r.space.end(q.Op.Table, r.arc())
	h.disk.Background(func() {
		defer view.Close()
		err := view.Scan(from, to, store.WholeIf(q.Op.Values), p.visit)
		p.err = errors.Join(p.err, err)
	}, func() {
		h.scans--
		switch {
		case p.err != nil:
			r.readFailed(q, p.err)
		case len(p.expired) == 0 || q.Op.Stale:
			r.decide(q, p.result)
		case r.lead == l:
			// The page leaves these out, so their removal must be committed first.
			l.expireAll(p.expired, q, func() { r.decide(q, p.result) })
		default:
			r.redirect(q, wire.Elsewhere)
		}
	})
}

type page struct {
	op             *wire.Op
	earlier, later millis
	result         wire.Result
	expired        []name
	room, seen     int
	last           uint64
	err            error
}

func (p *page) full() bool {
	n := len(p.result.Items)
	return p.room <= 0 || p.seen >= scanStride || n >= wire.MaxPage/2 || len(p.expired) >= sweepPage ||
		p.op.Limit > 0 && n >= int(p.op.Limit)
}

func (p *page) visit(key string, v store.Value) bool {
	n := parseName(key[spacePrefix:])
	if p.full() && n.pos != p.last {
		p.result.Last = n.pos - 1
		return false
	}
	p.last = n.pos
	if p.seen++; !strings.HasPrefix(n.key, p.op.Key) {
		return true
	}
	var rec record
	if rec, p.err = parseRecord(v); p.err != nil {
		return false
	}
	if rec.expired(p.earlier) {
		p.expired = append(p.expired, n)
		return true
	}
	if !p.op.Values && !rec.manifest {
		rec.value = nil
	}
	p.result.Items = append(p.result.Items, rec.item(n.key, p.later))
	p.room -= len(n.key) + len(rec.value) + 32
	return true
}
