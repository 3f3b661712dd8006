package store

import (
	"bytes"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/dgraph-io/badger/v4"
)

// cursor reads pages, in ascending order.
type cursor struct {
	view
	txn  *badger.Txn
	it   *badger.Iterator
	last []byte
	// These serve one page after the other.
	arena   arena
	buf     []byte
	bundled []entry
	merged  []record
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

// record is a key's value, which is nil if it is erased. loose is what Badger holds for
// the key, if anything.
type record struct{ key, stored, loose []byte }

// records returns all of a page in order. They last until the next call.
func (c *cursor) records(at placedPage) ([]record, error) {
	c.arena.reset()
	c.bundled, c.merged = c.bundled[:0], c.merged[:0]
	if at.bundle != nil {
		data, err := c.readBundle(at.bundle, c.buf)
		if err != nil {
			return nil, err
		}
		c.buf, c.bundled = data.bytes, data.appendRecords(c.bundled, &c.arena)
	}
	bundled := c.bundled
	// takeBefore takes the bundled records up to a key, but not the one that this hides.
	takeBefore := func(key []byte) {
		for ; len(bundled) > 0; bundled = bundled[1:] {
			order := -1
			if key != nil {
				order = bytes.Compare(bundled[0].key, key)
			}
			if order > 0 {
				return
			}
			if order < 0 {
				c.merged = append(c.merged, record{key: bundled[0].key, stored: bundled[0].stored})
			}
		}
	}
	err := c.readLoose(at, func(key, stored []byte) {
		takeBefore(key)
		r := record{key: c.arena.clone(key), loose: c.arena.clone(stored)}
		if kindOf(stored) != erased {
			r.stored = r.loose
		}
		c.merged = append(c.merged, r)
	})
	takeBefore(nil)
	return c.merged, err
}
