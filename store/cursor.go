package store

import (
	"bytes"
	"fmt"
	"runtime/debug"
	"slices"
	"sort"

	"github.com/dgraph-io/badger/v4"
)

// cursor reads pages, in ascending order.
type cursor struct {
	view
	txn  *badger.Txn
	it   *badger.Iterator
	last []byte
	// These serve one page after the other.
	arena                  arena
	buf                    []byte
	bundled, loose, merged []record
}

func (v view) cursor() *cursor { return &cursor{view: v} }

func (c *cursor) close() {
	if c.it != nil {
		c.it.Close()
		c.txn.Discard()
	}
}

// seek moves to the first entry at or after a key. A few steps cost less than a search.
func (c *cursor) seek(key string) {
	if c.it == nil {
		c.txn = c.db.NewTransactionAt(c.at.commit, false)
		// With all versions shown, Badger does not walk ahead in search of a live key.
		c.it = c.txn.NewIterator(badger.IteratorOptions{AllVersions: true})
	}
	for steps := 0; steps < 16 && c.it.Valid(); steps++ {
		if string(c.it.Item().Key()) >= key {
			return
		}
		c.it.Next()
	}
	c.it.Seek([]byte(key))
}

// skipKey moves past the older versions of the last key, of which a hot one has many.
func (c *cursor) skipKey() {
	for range 32 {
		c.it.Next()
		if !c.it.Valid() || !bytes.Equal(c.it.Item().Key(), c.last) {
			return
		}
	}
	c.it.Seek(append(slices.Clip(c.last), 0))
}

// readLoose visits a page's records in Badger. They are true only if it returns no error.
func (c *cursor) readLoose(at placedPage, visit func(key, stored []byte)) (err error) {
	if len(at.marks) == 0 {
		return nil
	}
	defer c.catch(&err, debug.SetPanicOnFault(true))
	var seen digest
	take := func(stored []byte) error {
		if !sound(c.last, stored) {
			return ErrDamaged
		}
		seen.add(markOf(c.last, stored))
		visit(c.last, stored)
		return nil
	}
	c.last = c.last[:0]
	for c.seek(at.from); err == nil && seen.count < uint64(len(at.marks)) && c.it.Valid(); c.skipKey() {
		item := c.it.Item()
		c.last = append(c.last[:0], item.Key()...)
		if !item.IsDeletedOrExpired() && string(c.last) != commitKey {
			err = item.Value(take)
		}
	}
	if err != nil || seen != at.digest() {
		return c.condemn(fmt.Errorf("%w: records are missing or changed", ErrDamagedTable))
	}
	return nil
}

// record is a key and its value, which is nil if it is erased.
type record struct {
	key, stored []byte
	// loose is what Badger holds for the key, if anything.
	loose []byte
	// weight is its share of a new bundle, or 0 if it goes into none.
	weight int
}

// records returns all of a page in order. They last until the next call.
func (c *cursor) records(at placedPage) ([]record, error) {
	c.arena.reset()
	c.bundled, c.loose = c.bundled[:0], c.loose[:0]
	if at.bundle != nil {
		data, err := c.readBundle(at.bundle, c.buf)
		if err != nil {
			return nil, err
		}
		c.buf, c.bundled = data.bytes, data.appendRecords(c.bundled, &c.arena)
	}
	if len(at.marks) == 0 {
		return c.bundled, nil
	}
	err := c.readLoose(at, func(key, stored []byte) {
		r := record{key: c.arena.clone(key), loose: c.arena.clone(stored)}
		if kindOf(stored) != erased {
			r.stored = r.loose
		}
		c.loose = append(c.loose, r)
	})
	c.merged = overlay(c.merged[:0], c.bundled, c.loose)
	return c.merged, err
}

// overlay appends records that are in order, with newer ones among them or in their places.
func overlay(merged, older, newer []record) []record {
	for _, r := range newer {
		n := countBefore(older, r.key)
		merged, older = append(merged, older[:n]...), older[n:]
		if len(older) > 0 && bytes.Equal(older[0].key, r.key) {
			if older[0].loose != nil {
				r.loose = older[0].loose
			}
			older = older[1:]
		}
		merged = append(merged, r)
	}
	return append(merged, older...)
}

// countBefore is quickest when the answer is small.
func countBefore(records []record, key []byte) int {
	from, to := 0, 1
	for to <= len(records) && bytes.Compare(records[to-1].key, key) < 0 {
		from, to = to, 2*to
	}
	rest := records[from:min(to-1, len(records))]
	return from + sort.Search(len(rest), func(i int) bool { return bytes.Compare(rest[i].key, key) >= 0 })
}
