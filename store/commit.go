package store

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/dgraph-io/badger/v4"
)

// packAbove is how much of large values a commit must have, beyond those in the
// log, for a file of their own to be worth its syncs. Less goes into Badger.
const packAbove = 96 << 10

// write commits a batch.
func (r *records) write(b *Batch) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	return r.writeAlone(b)
}

func (r *records) writeAlone(b *Batch) error {
	if err := needRoom(r.dir); err != nil {
		return err
	}
	number := r.committed() + 1
	c := commit{txn: r.db.NewTransactionAt(number, true), keys: b.changes.Len()}
	defer c.txn.Discard()
	c.set(commitKey, inBadger, binary.BigEndian.AppendUint64(nil, number))
	var loose []pair
	deleted, size := 0, 0
	b.changes.Scan(func(key string, value change) bool {
		if size += value.size(); value.data == nil {
			deleted++
		}
		if value.size() <= SmallSize {
			c.set(key, inBadger, value.data)
		} else if at, ok := r.blobs.use(value.logged, number); ok {
			c.point(key, value.pointer(at))
		} else {
			loose = append(loose, pair{key, value})
		}
		return c.err == nil
	})
	if err := errors.Join(c.pack(loose, r.blobs, fileID{number, 1}), c.err); err != nil {
		return err
	}
	if err := c.txn.CommitAt(number, nil); err != nil {
		return err
	}
	if err := r.syncMemtableName(); err != nil {
		return err
	}
	r.mu.Lock()
	r.commit, r.deleted, r.added = number, r.deleted+deleted, r.added+int64(size)
	r.mu.Unlock()
	r.db.SetDiscardTs(r.horizon())
	return nil
}

// syncMemtableName syncs the folder if Badger has begun a memtable, which it does
// not do itself. A sync after every commit would cost a tenth of all puts.
func (r *records) syncMemtableName() error {
	if _, err := os.Stat(filepath.Join(r.dir, fmt.Sprintf("%05d.mem", r.memtable+1))); err != nil {
		return nil //nolint:nilerr // There is none.
	}
	if err := syncDir(r.dir); err != nil {
		return err
	}
	r.memtable++
	return nil
}

// newestMemtable returns the number of the memtable that Badger writes to.
func newestMemtable(dir string) (newest int, err error) {
	files, err := os.ReadDir(dir)
	for _, f := range files {
		if n, err := strconv.Atoi(strings.TrimSuffix(f.Name(), ".mem")); err == nil {
			newest = max(newest, n)
		}
	}
	return newest, errors.Join(err, syncDir(dir))
}

type pair struct {
	key string
	change
}

// commit is a batch on its way into one Badger transaction.
type commit struct {
	txn        *badger.Txn
	keys, size int
	arena      []byte // spares two allocations a key
	err        error
}

func (c *commit) set(key string, place byte, value []byte) {
	if need := len(key) + 5 + len(value); cap(c.arena)-len(c.arena) < need {
		c.arena = make([]byte, 0, max(need, min(256<<10, c.keys*need)))
	}
	c.arena = append(c.arena[len(c.arena):], key...)
	c.size += keyCost + len(key) + len(value)
	k := c.arena[:len(key):len(key)]
	if value == nil {
		c.err = errors.Join(c.err, c.txn.Delete(k))
		return
	}
	c.arena = append(append(c.arena, 0, 0, 0, 0, place), value...)
	v := c.arena[len(key):]
	binary.LittleEndian.PutUint32(v, valueSum(k, v[4:]))
	c.err = errors.Join(c.err, c.txn.Set(k, v))
}

func (c *commit) point(key string, p pointer) {
	c.set(key, inFile, p.append(make([]byte, 0, pointerSize)))
}

// pack stores large values that the log does not have, as those of a snapshot.
func (c *commit) pack(values []pair, b *blobs, id fileID) error {
	total, largest := 0, 0
	for _, v := range values {
		total, largest = total+keyCost+len(v.key)+v.size(), max(largest, v.size())
	}
	if total <= packAbove && c.size <= 2*batchCost && largest <= inlineLimit {
		for _, v := range values {
			c.set(v.key, inBadger, v.value(Whole).Data)
		}
		return nil
	}
	f, err := os.OpenFile(b.path(id), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	w, at := bufio.NewWriterSize(f, 256<<10), address{file: id}
	for _, v := range values {
		c.point(v.key, v.pointer(at))
		_, rest := v.split()
		n, _ := w.Write(rest) // Flush reports a failure.
		at.offset += int64(n)
	}
	return errors.Join(w.Flush(), syncData(f), f.Close(), syncDir(b.dir))
}
