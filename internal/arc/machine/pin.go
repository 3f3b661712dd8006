package machine

import (
	"cmp"
	"errors"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

func validPin(op *wire.Op) bool {
	return op.OfPin() && op.Pin != nil && op.Pin.Fence >= 0 && op.Pin.Fence <= wire.MaxFence
}

// Pinned is an arc's records at one moment. It outlasts the machine, and so a split or a
// move. Any goroutines may read it at once, and it must be closed.
type Pinned struct {
	Region
	Version kv.Version

	view store.View
	// now is the time of the moment, from which all TTLs count.
	now       wire.Time
	pageBytes int
}

// Pin holds the records as they are now.
func (m *Machine) Pin(now wire.Time) *Pinned {
	return &Pinned{m.Region(), m.header.Version, m.config.Store.View(), now, m.config.PageBytes}
}

// Close lets the store free what only this still needs.
func (p *Pinned) Close() { p.view.Close() }

// Read answers a PinnedGet, a PinnedStat or a PinnedScan.
func (p *Pinned) Read(op *wire.Op) (wire.Result, error) {
	n := name{table: op.Table, position: op.From, key: op.Key}
	if op.Kind == wire.PinnedScan {
		return p.page(n)
	}
	get := op.Kind == wire.PinnedGet
	rec, err := p.load(n, store.WholeIf(get))
	if err != nil || !rec.exists() || rec.expired(p.now) {
		return wire.Result{Status: wire.NotFound}, err
	}
	result := wire.Result{Manifest: rec.manifest, Result: kv.Result{
		Version: rec.version, Size: int64(rec.size), TTL: rec.ttl(p.now), ExpireAt: int64(rec.expires),
	}}
	if get || rec.manifest {
		result.Value = rec.value
	}
	return result, nil
}

func (p *Pinned) load(n name, depth store.Depth) (record, error) {
	var found store.Value
	key := p.Space.recordKey(n)
	err := p.view.Scan(key, key+"\x00", depth, func(_ string, v store.Value) bool {
		found = v
		return false
	})
	if err != nil {
		return record{}, err
	}
	return parseRecord(found)
}

func (p *Pinned) page(from name) (result wire.Result, err error) {
	result.Last = p.Arc.Last()
	room, seen, position := p.pageBytes, 0, from.position
	unread := p.scan(p.view, from, store.Whole, func(n name, v store.Value) bool {
		// The caller goes on from a position, so a page must not end inside one.
		if (room <= 0 || seen >= wire.MaxPage/2) && n.position != position {
			result.Last = n.position - 1
			return false
		}
		position = n.position
		room -= len(n.key) + v.Size + recordOverhead
		seen++
		result.Items, err = p.appendItem(result.Items, n, v)
		return err == nil
	})
	return result, errors.Join(unread, err)
}

func (p *Pinned) appendItem(items []wire.Item, n name, v store.Value) ([]wire.Item, error) {
	rec, err := parseRecord(v)
	if err != nil || rec.expired(p.now) {
		return items, err
	}
	if n.table != wire.Intents {
		return append(items, rec.item(n.key, p.now)), nil
	}
	held, err := parseIntent(rec, nil)
	if err != nil || !held.writes {
		return items, err
	}
	next, err := p.afterCommit(n.key, &held)
	item := next.item(n.key, p.now)
	item.Value = append([]byte(held.id.Key()), next.value...)
	if !next.exists() || next.expired(p.now) {
		item.Change = wire.Removed
	}
	return append(items, item), err
}

// afterCommit returns the record that an intent's writes would leave.
func (p *Pinned) afterCommit(key string, held *intent) (record, error) {
	steps, err := held.steps()
	if err != nil {
		return record{}, err
	}
	rec, err := p.load(userName(key), store.Head)
	for _, s := range steps {
		switch {
		case s.Action == wire.Delete:
			rec = record{}
		case s.KeepTTL:
			rec = record{version: held.version, value: s.Value, expires: rec.expires}
		default:
			rec = record{version: held.version, value: s.Value, expires: cmp.Or(wire.Millis(s.ExpireAt), expiresAfter(p.now, s.TTL))}
		}
	}
	return rec, err
}
