package store

import (
	"bufio"
	"errors"
	"io"
	"os"
	"slices"
)

// packAbove is how much of large values a commit must have, beyond those in the
// log, for a file of their own to be worth its syncs. Less goes into Badger.
const packAbove = 96 << 10

// unplaced is a large value that the log does not have, as one of a snapshot.
type unplaced struct {
	change
	record *record
}

// encode returns the changes as Badger would hold them, and finds large values a place.
func (c *commit) encode(pairs []*pair) ([]record, error) {
	c.changes = slices.Grow(c.changes[:0], len(pairs))[:len(pairs)]
	var large []unplaced
	for i, p := range pairs {
		e := &c.changes[i]
		*e = record{key: append(c.arena.take(len(p.key)), p.key...)}
		if p.data == nil {
			continue
		}
		if p.size() <= SmallSize {
			c.fill(e, plainValue, p.data)
			continue
		}
		c.added += int64(p.size())
		if at, ok := c.before.blobs.use(p.logged, c.next.commit); ok {
			c.point(e, p.pointer(at))
		} else {
			large = append(large, unplaced{p.change, e})
		}
	}
	return c.changes, c.pack(large)
}

func (c *commit) fill(e *record, kind valueKind, value []byte) {
	e.stored = appendStored(c.arena.take(storedHead+len(value)), e.key, kind, value)
}

func (c *commit) point(e *record, p pointer) {
	c.fill(e, inFile, p.append(make([]byte, 0, pointerSize)))
}

func (c *commit) pack(values []unplaced) error {
	total, largest := 0, 0
	for _, v := range values {
		total, largest = total+keyCost+len(v.record.key)+v.size(), max(largest, v.size())
	}
	if total <= packAbove && largest <= inlineLimit {
		for _, v := range values {
			c.fill(v.record, plainValue, v.value(Whole).Data)
		}
		return nil
	}
	b, at := c.before.blobs, address{file: fileID{c.next.commit, 1}}
	f, err := b.fs.OpenFile(b.path(at.file), os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(io.NewOffsetWriter(f, 0), cachedWrite)
	for _, v := range values {
		c.point(v.record, v.pointer(at))
		_, rest := v.split()
		n, _ := w.Write(rest) // Flush reports a failure.
		at.offset += int64(n)
	}
	return errors.Join(w.Flush(), f.Sync(), f.Close(), b.fs.SyncDir(b.dir))
}
