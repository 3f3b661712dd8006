package machine

import (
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
	// frozen reads the view, and is never changed.
	frozen *Machine
	// now is the time of the moment, from which all TTLs count.
	now wire.Time
}

// viewStore lets a machine read a view. It can do nothing else.
type viewStore struct {
	Store
	view store.View
}

func (s viewStore) Get(key string, depth store.Depth) (found store.Value, err error) {
	err = s.view.Scan(key, key+"\x00", depth, func(_ string, v store.Value) bool {
		found = v
		return false
	})
	return found, err
}

// Pin holds the records as they are now.
func (m *Machine) Pin(now wire.Time) *Pinned {
	view, config := m.config.Store.View(), *m.config
	config.Store = viewStore{view: view}
	return &Pinned{m.Region(), m.header.Version, view, New(&config, m.arc, m.header), now}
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
	rec, err := p.frozen.load(n, store.WholeIf(get))
	if err != nil || !rec.exists() || rec.expired(p.now) {
		return wire.Result{Status: wire.NotFound}, err
	}
	result := wire.Result{Manifest: rec.manifest}
	result.Result = kv.Result{Version: rec.version, Size: int64(rec.size), TTL: rec.ttl(p.now), ExpireAt: int64(rec.expires), Leased: rec.leased}
	if get || rec.manifest {
		result.Value = rec.value
	}
	return result, nil
}

func (p *Pinned) page(from name) (result wire.Result, err error) {
	result.Last = p.Arc.Last()
	room, seen, position := p.frozen.config.PageBytes, 0, from.position
	unread := p.scan(p.view, from, store.Whole, func(n name, v store.Value) bool {
		// The caller goes on from a position, so a page must not end inside one.
		if (room <= 0 || seen >= wire.MaxPage/2) && n.position != position {
			result.Last = n.position - 1
			return false
		}
		position = n.position
		seen++
		var item wire.Item
		item, err = p.item(n, v)
		room -= len(n.key) + max(v.Size, len(item.Value)) + recordOverhead
		if item.Key != "" {
			result.Items = append(result.Items, item)
		}
		return err == nil
	})
	return result, errors.Join(unread, err)
}

// item is empty for a record that a scan passes over.
func (p *Pinned) item(n name, v store.Value) (wire.Item, error) {
	rec, err := parseRecord(v)
	if err != nil || rec.expired(p.now) {
		return wire.Item{}, err
	}
	if n.table != wire.Intents {
		return rec.item(n.key, p.now), nil
	}
	held, err := parseIntent(rec, nil)
	if err != nil || !held.writes {
		return wire.Item{}, err
	}
	next, err := p.afterCommit(userName(n.key))
	item := next.item(n.key, p.now)
	item.Value = append([]byte(held.id.Key()), next.value...)
	if !next.exists() || next.expired(p.now) {
		item.Change = wire.Removed
	}
	return item, err
}

// afterCommit returns the record that a key's intent would leave. The update is never committed.
func (p *Pinned) afterCommit(n name) (record, error) {
	u := update{machine: p.frozen, header: p.frozen.header, now: p.now}
	if err := u.fulfil(&target{name: n}); err != nil {
		return record{}, err
	}
	return u.get(n, store.Whole)
}
