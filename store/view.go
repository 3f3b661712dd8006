package store

import (
	"bytes"
	"fmt"
	"runtime/debug"
	"strings"
)

// view reads the state at one commit, and checks all that it reads against that
// commit's index.
type view struct {
	*records
	at *index
}

func (v view) Close() { v.release(v.at) }

// catch turns Badger's reading of damaged bytes into an error: it indexes by the
// lengths that it finds, and a mapped file that is cut or unreadable faults.
// Use it as: defer r.catch(&err, debug.SetPanicOnFault(true)).
func (r *records) catch(err *error, panicOnFault bool) {
	debug.SetPanicOnFault(panicOnFault)
	if p := recover(); p != nil {
		*err = r.condemn(fmt.Errorf("%w: %.200v", ErrDamagedTable, p))
	}
}

func (v view) get(key string, depth Depth) (Value, error) {
	stored, err := v.lookup([]byte(key))
	if stored == nil {
		return Value{}, err
	}
	return v.blobs.value(stored, depth)
}

// lookup returns a key's stored value, or nil.
func (v view) lookup(key []byte) ([]byte, error) {
	if err := v.failure(); err != nil {
		return nil, err
	}
	at := v.at.pageOf(key)
	stored, err := v.findLoose(at, key)
	switch {
	case err != nil || kindOf(stored) == erased:
		return nil, err
	case stored == nil && at.bundle != nil:
		return v.findBundled(at.bundle, key)
	}
	return stored, nil
}

// findLoose returns what Badger holds for a key of a page, or nil.
func (v view) findLoose(at placedPage, key []byte) (stored []byte, err error) {
	if !at.mayHave(key) {
		return nil, nil
	}
	if stored := v.cached(key, at.marks); stored != nil {
		return stored, nil
	}
	if !v.misses.crowd(at.from) {
		stored, err = v.ask(key)
		if err != nil {
			return nil, err
		}
		if sound(key, stored) && at.has(markOf(key, stored)) {
			v.remember(key, stored)
			return stored, nil
		}
	}
	// Its neighbours are in demand too, or most likely another key has the same hash. The
	// whole page tells.
	stored = nil
	c := v.cursor()
	defer c.close()
	err = c.readLoose(at, func(k, value []byte) {
		v.remember(k, value) // What is cached is believed only if the index agrees.
		if bytes.Equal(k, key) {
			stored = bytes.Clone(value)
		}
	})
	if err != nil {
		return nil, err
	}
	return stored, nil
}

// cached returns a key's value if the cache has the one that its page vouches for.
func (v view) cached(key []byte, p marks) []byte {
	stored := v.cache.get(key, v.at.commit)
	if stored == nil || !p.has(markOf(key, stored)) {
		return nil
	}
	return stored
}

// remember caches what was read, unless a later commit may have replaced it.
func (v view) remember(key, stored []byte) {
	if v.at.commit == v.committed() {
		v.cache.set(key, stored, v.at.commit)
	}
}

// ask returns what Badger says of a key, unchecked.
func (v view) ask(key []byte) (stored []byte, err error) {
	defer v.catch(&err, debug.SetPanicOnFault(true))
	txn := v.db.NewTransactionAt(v.at.commit, false)
	defer txn.Discard()
	item, missing := txn.Get(key)
	if missing == nil {
		stored, _ = item.ValueCopy(nil) // The caller finds what is not sound.
	}
	return stored, nil
}

func (v view) Scan(from, to string, depth Depth, visit func(string, Value) bool) (err error) {
	show := func(key, stored []byte) bool {
		var value Value
		if depth != KeyOnly {
			value, err = v.blobs.value(bytes.Clone(stored), depth)
		}
		return err == nil && visit(string(key), value)
	}
	if to == from+"\x00" {
		stored, unread := v.lookup([]byte(from))
		if stored == nil {
			return unread
		}
		show([]byte(from), stored)
		return err
	}
	if unread := v.walk(from, to, show); unread != nil {
		return unread
	}
	return err
}

// afterAll sorts after every key.
var afterAll = strings.Repeat("\xff", maxEntryField)

// walk visits the records in [from, to) with their stored values, each only once its
// whole page has proved true. The bytes last until visit returns.
func (v view) walk(from, to string, visit func(key, stored []byte) bool) error {
	err := v.failure()
	if err != nil {
		return err
	}
	c := v.cursor()
	defer c.close()
	v.at.pages.Ascend(v.at.pageOf([]byte(from)).from, func(first string, p page) bool {
		if first >= to {
			return false
		}
		var records []record
		records, err = c.records(placedPage{first, p})
		more := err == nil
		for i := 0; more && i < len(records); i++ {
			if r := &records[i]; r.stored != nil && string(r.key) >= from && string(r.key) < to {
				more = visit(r.key, r.stored)
			}
		}
		return more
	})
	return err
}
