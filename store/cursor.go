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

// read visits the records of a page. They are true only if it returns no error.
func (c *cursor) read(from string, p page, visit func(key, stored []byte)) (err error) {
	if len(p) == 0 {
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
	for c.seek(from); err == nil && seen.count < uint64(len(p)) && c.it.Valid(); c.skipKey() {
		item := c.it.Item()
		c.last = append(c.last[:0], item.Key()...)
		if !item.IsDeletedOrExpired() && string(c.last) != commitKey {
			err = item.Value(take)
		}
	}
	if err != nil || seen != p.digest() {
		return c.condemn(fmt.Errorf("%w: records are missing or changed", ErrDamagedTable))
	}
	return nil
}
