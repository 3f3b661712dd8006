package store

import (
	"bytes"
	"errors"
	"slices"
	"sort"
	"sync"
)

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
	pairs := b.inOrder()
	return r.commit(func(c *commit) error {
		changes, err := c.encode(pairs)
		if err != nil {
			return err
		}
		own := sort.Search(len(changes), func(i int) bool { return string(changes[i].key) >= firstUserKey })
		c.own = append(c.own, changes[:own]...)
		return c.change(changes[own:])
	})
}

// commit writes what prepare asks for, which may be tried again. The caller holds r.writing.
func (r *records) commit(prepare func(*commit) error) error {
	before := r.view(true)
	defer before.Close()
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	var c *commit
	err := r.waiter.retry(func() error {
		c = newCommit(before, s)
		return c.finish(prepare(c))
	})
	if err != nil {
		return err
	}
	r.blobs.live.change(c.files, c.next.commit)
	if err := r.publish(c.entries, c.next); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.added += c.added + c.bundles.written
	r.garbage.dead += c.garbage.dead
	r.garbage.deleted += c.garbage.deleted
	return nil
}

// publish writes a commit's entries, and then lets readers see it. It may take
// several of Badger's transactions. Its own record comes last, and a start undoes
// the entries of a commit that lacks one.
func (r *records) publish(entries []entry, next *index) error {
	if end := r.logEnd.Load(); end != nil {
		next.log = *end
	}
	if err := r.put(append(entries, commitEntry(next)), next.commit); err != nil {
		return err
	}
	r.mu.Lock()
	r.latest = next
	r.mu.Unlock()
	r.db.SetDiscardTs(r.horizon())
	return nil
}

// commit is a batch on its way to the disk, with the index that will follow it.
type commit struct {
	before view
	cursor *cursor
	next   *index
	// entries go to Badger.
	entries []entry
	// own is the changes to the store's own keys. They are made last, since listings are among them.
	own     []record
	bundles bundleWriter
	garbage garbage
	added   int64
	// files is how the live bytes of each file change.
	files fileBytes
	arena arena
	*scratch
}

// scratch is memory that serves one commit after the other.
type scratch struct {
	changes, merged []record
	bundleBytes     []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func newCommit(before view, s *scratch) *commit {
	next := before.at.next()
	return &commit{
		before: before, cursor: before.cursor(), next: next, files: fileBytes{}, scratch: s,
		bundles: bundleWriter{files: &before.bundleFiles, commit: next.commit, buf: s.bundleBytes[:0]},
	}
}

// finish does all that is left but to write to Badger.
func (c *commit) finish(failure error) error {
	c.cursor.close()
	c.bundleBytes = c.bundles.buf
	if err := errors.Join(failure, c.bundles.finish()); err != nil {
		return err
	}
	c.cursor = c.before.cursor()
	defer c.cursor.close()
	slices.SortFunc(c.own, func(a, b record) int { return bytes.Compare(a.key, b.key) })
	return c.change(c.own)
}

// change makes changes that are in order, a page at a time.
func (c *commit) change(changes []record) error {
	for len(changes) > 0 {
		at := c.before.at.pageOf(changes[0].key)
		n := c.before.at.countOnPage(at, changes)
		apply := c.addLoose
		if c.dueForRebuild(at, changes[:n]) {
			apply = c.rebuild
		}
		if err := apply(at, changes[:n]); err != nil {
			return err
		}
		changes = changes[n:]
	}
	return nil
}

// addLoose leaves a page's bundle as it is, and writes its changes to Badger.
func (c *commit) addLoose(at placedPage, changes []record) error {
	p := at.page
	p.marks = append(make(marks, 0, len(at.marks)+len(changes)), at.marks...)
	for _, e := range changes {
		old, err := c.before.findLoose(at, e.key)
		if err == nil && e.stored == nil && at.bundle != nil {
			e.stored, err = c.erasure(at.bundle, e.key)
		}
		if err != nil {
			return err
		}
		if old == nil && e.stored != nil {
			p.later++
		}
		if old != nil || e.stored != nil {
			p.marks = p.replace(e.key, old, e.stored)
			c.replace(entry{key: e.key, stored: e.stored}, old)
		}
	}
	if at.empty() && !p.empty() {
		at.from = string(changes[0].key) // Scans skip the deleted keys before it, which may be very many.
	}
	c.next.set(at.from, p)
	return nil
}

// erasure returns the value that hides a key of a bundle, or nil if that has no such key.
func (c *commit) erasure(b *bundle, key []byte) ([]byte, error) {
	stored, err := c.before.findBundled(b, key)
	if stored == nil {
		return nil, err
	}
	return appendStored(c.arena.take(storedHead), key, erased, nil), nil
}

// replace gives Badger an entry in the place of an old value, and accounts for both.
func (c *commit) replace(e entry, old []byte) {
	c.entries = append(c.entries, e)
	c.before.cache.set(e.key, e.stored, c.next.commit)
	c.files.add(e.stored, 1)
	c.files.add(old, -1)
	if e.stored != nil {
		c.next.include(e.key, e.stored)
	}
	if old == nil {
		return
	}
	c.next.exclude(e.key, old)
	freed := tableBytes(len(e.key), len(old))
	c.garbage.dead += freed
	if e.stored == nil {
		c.garbage.deleted += freed
	}
}
