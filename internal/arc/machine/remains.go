package machine

import (
	"iter"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// Remains is a region whose machine has ended, on its way to being deleted.
type Remains struct {
	Region
	// Deleting goes on from these keys, so that it never passes over its own tombstones.
	record name
	expiry string
	names  wire.Names
}

// NextKeys returns up to limit keys of the store to delete, or none once all are gone.
func (r *Remains) NextKeys(view store.View, limit int) (keys []string, err error) {
	r.record.position = max(r.record.position, r.Arc.First())
	// A scan of keys alone does not fail on damaged values, which must go too.
	err = r.walk(view, r.record, store.KeyOnly, func(n name, _ store.Value) bool {
		r.record = n
		keys = append(keys, r.Space.recordKey(n))
		return len(keys) < limit
	})
	if err != nil || len(keys) > 0 {
		return keys, err
	}
	from := max(r.expiry, r.Space.expiryKey(0, name{}))
	err = view.Scan(from, r.Space.expiryKey(never, name{}), store.KeyOnly, func(key string, _ store.Value) bool {
		if _, n := parseExpiryKey(key); r.Arc.Contains(n.position) {
			r.expiry = key
			keys = append(keys, key)
		}
		return len(keys) < limit
	})
	if err != nil || len(keys) > 0 {
		return keys, err
	}
	err = r.Space.scanNames(view, &r.names, func(n name) bool {
		if r.Arc.Contains(n.position) {
			r.names.From = n.key
			keys = append(keys, r.Space.nameKey(n.key))
		}
		return len(keys) < limit
	})
	return keys, err
}

// HoldsValues reports whether any of users' values, or any chunk of one, is there.
func (r Region) HoldsValues(view store.View) (found bool, err error) {
	for _, table := range []wire.Table{wire.Users, wire.Chunks} {
		err = r.scan(view, r.first(table), store.KeyOnly, func(name, store.Value) bool {
			found = true
			return false
		})
		if found || err != nil {
			break
		}
	}
	return found, err
}

// Items yields the records of a table that have not expired.
func (r Region) Items(view store.View, table wire.Table, now wire.Time) iter.Seq2[wire.Item, error] {
	return func(yield func(wire.Item, error) bool) {
		more := true
		err := r.scan(view, r.first(table), store.Whole, func(n name, v store.Value) bool {
			rec, err := parseRecord(v)
			if !rec.expired(now) {
				more = yield(rec.item(n.key, now), err)
			}
			return more
		})
		if err != nil && more {
			yield(wire.Item{}, err)
		}
	}
}
