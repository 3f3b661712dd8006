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

// write commits a batch of any size. It waits out a shortage.
func (r *records) write(b *Batch) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	return r.writeAlone(b)
}

// noteLogEnd commits nothing but the end of the log, if that has moved.
func (r *records) noteLogEnd() error {
	r.writing.Lock()
	defer r.writing.Unlock()
	if end := r.logEnd.Load(); end == nil || *end == r.latest.log || r.failure() != nil {
		return nil
	}
	return r.writeAlone(new(Batch))
}

func (r *records) writeAlone(b *Batch) error {
	before := r.view(true)
	defer before.Close()
	var c *commit
	pairs := b.inOrder()
	err := r.waiter.retry(func() error {
		c = &commit{before: before, next: before.at.next(), entries: make([]entry, 0, len(pairs)+1), large: fileBytes{}}
		return c.prepare(pairs)
	})
	if err != nil {
		return err
	}
	r.blobs.live.change(c.large, c.next.commit)
	if err := r.publish(c.entries, c.next, c.overfull); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.added += c.added
	r.garbage.dead += c.garbage.dead
	r.garbage.deleted += c.garbage.deleted
	return nil
}

// publish writes a commit's entries, and then lets readers see it. It may take
// several of Badger's transactions. Its own record comes last, and a start undoes
// the entries of a commit that lacks one.
func (r *records) publish(entries []entry, next *index, overfull []string) error {
	if end := r.logEnd.Load(); end != nil {
		next.log = *end
	}
	if err := r.put(append(entries, commitEntry(next)), next.commit); err != nil {
		return err
	}
	if err := (view{r, next}).cutPages(overfull); err != nil {
		return err
	}
	r.mu.Lock()
	r.latest = next
	r.mu.Unlock()
	r.db.SetDiscardTs(r.horizon())
	return nil
}

// cutPages divides pages of an index that is not yet shared. Only Badger knows their keys.
func (v view) cutPages(firstKeys []string) error {
	c := v.cursor()
	defer c.close()
	slices.Sort(firstKeys)
	for _, from := range slices.Compact(firstKeys) {
		p, _ := v.at.pages.Get(from)
		pages := pager{index: v.at, from: from}
		if err := c.read(from, p, func(key, stored []byte) { pages.add(key, markOf(key, stored)) }); err != nil {
			return err
		}
		if len(p) > 0 {
			pages.finish()
		}
	}
	return nil
}

// commit is a batch on its way to Badger, with the index that will follow it.
type commit struct {
	before   view
	next     *index
	entries  []entry
	overfull []string
	garbage  garbage
	added    int64
	// large is how the live bytes of each file of large values change.
	large fileBytes
	arena []byte // spares two allocations a key
	err   error
}

// prepare does all but write to Badger. It may be tried again.
func (c *commit) prepare(pairs []*pair) error {
	var loose []*pair
	for _, p := range pairs {
		c.added += int64(p.size())
		if p.size() <= SmallSize {
			c.set(p.key, inBadger, p.data)
		} else if at, ok := c.before.blobs.use(p.logged, c.next.commit); ok {
			c.point(p.key, p.pointer(at))
		} else {
			loose = append(loose, p)
		}
	}
	err := c.pack(loose)
	return errors.Join(err, c.err)
}

func (c *commit) set(key string, place byte, value []byte) {
	if c.err != nil {
		return
	}
	need := len(key) + storedHead + len(value)
	if cap(c.arena)-len(c.arena) < need {
		c.arena = make([]byte, 0, max(need, min(128<<10, cap(c.entries)*need)))
	}
	c.arena = append(c.arena[len(c.arena):], key...)
	e := entry{key: slices.Clip(c.arena)}
	if value != nil {
		c.arena = appendStored(c.arena, e.key, place, value)
		e.stored = c.arena[len(key):]
	}
	// The next index differs only for other keys, so one search of it serves throughout.
	at := c.next.pageOf(key)
	var old []byte
	if at.mayHave(e.key) {
		old = c.before.cached(e.key, at.page)
		if old == nil {
			old, c.err = c.before.lookup(e.key)
		}
	}
	if c.err == nil && (old != nil || e.stored != nil) {
		c.entries = append(c.entries, e)
		c.before.cache.set(e.key, e.stored, c.next.commit)
		c.account(key, at, e, old)
	}
}

// account enters a change in the next index.
func (c *commit) account(key string, at placedPage, e entry, old []byte) {
	c.large.add(e.stored, 1)
	c.large.add(old, -1)
	var freed int64
	if old != nil {
		freed = tableBytes(len(key), len(old))
	}
	c.garbage.dead += freed
	c.next.bytes -= freed
	if e.stored == nil {
		c.garbage.deleted += freed
		c.next.remove(at, markOf(e.key, old))
		return
	}
	c.next.bytes += tableBytes(len(key), len(e.stored))
	if old != nil {
		c.next.replace(at, markOf(e.key, old), markOf(e.key, e.stored))
		return
	}
	from, overfull := c.next.add(key, at, markOf(e.key, e.stored))
	if overfull {
		c.overfull = append(c.overfull, from)
	}
}

func (c *commit) point(key string, p pointer) {
	c.set(key, inFile, p.append(make([]byte, 0, pointerSize)))
}

// pack stores large values that the log does not have, as those of a snapshot.
func (c *commit) pack(values []*pair) error {
	total, largest := 0, 0
	for _, v := range values {
		total, largest = total+keyCost+len(v.key)+v.size(), max(largest, v.size())
	}
	if total <= packAbove && largest <= inlineLimit {
		for _, v := range values {
			c.set(v.key, inBadger, v.value(Whole).Data)
		}
		return nil
	}
	b, at := c.before.blobs, address{file: fileID{c.next.commit, 1}}
	f, err := b.fs.OpenFile(b.path(at.file), os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(io.NewOffsetWriter(f, 0), 256<<10)
	for _, v := range values {
		c.point(v.key, v.pointer(at))
		_, rest := v.split()
		n, _ := w.Write(rest) // Flush reports a failure.
		at.offset += int64(n)
	}
	return errors.Join(w.Flush(), f.Sync(), f.Close(), b.fs.SyncDir(b.dir))
}
