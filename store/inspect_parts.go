package store

import (
	"bytes"
	"container/heap"
	"errors"
	"maps"
	"slices"
	"sort"
	"sync"
)

// maxParts bounds the open tables and the memory of a start.
const maxParts = 4

// keyRange is the keys from one up to another. A nil end is no end.
type keyRange struct{ from, to []byte }

func (r keyRange) startsAfter(key []byte) bool { return bytes.Compare(key, r.from) < 0 }

func (r keyRange) endsBefore(key []byte) bool { return r.to != nil && bytes.Compare(key, r.to) >= 0 }

// inspectInParts is inspect of the listed files, on several processors.
func inspectInParts(fsys fileSystem, dir string, parts int) (*inspection, error) {
	all := newMerger(fsys, dir)
	in := newInspection(all, listed)
	if err := in.gather(all); err != nil {
		return nil, err
	}
	// The store's own keys come first, since they say which versions count and where bundles lie.
	head := all.part(keyRange{to: []byte(firstUserKey)})
	if err := in.read(head, nil); err != nil {
		return nil, err
	}
	maps.Copy(in.flaws, head.flaws)
	ranges := all.divide(in.listings, parts)
	found, failures := make([]*inspection, len(ranges)), make([]error, len(ranges))
	var readers sync.WaitGroup
	for i, keys := range ranges {
		m := all.part(keys)
		found[i] = newInspection(m, listed)
		found[i].index.commit = in.index.commit
		found[i].listings = keys.among(in.listings)
		readers.Go(func() { failures[i] = errors.Join(found[i].read(m, nil), found[i].checkBundles(fsys, dir)) })
	}
	readers.Wait()
	for i, part := range found {
		in.absorb(part, string(ranges[i].from))
	}
	return in, errors.Join(failures...)
}

// among returns the listings whose pages start in the range.
func (r keyRange) among(listings []listing) []listing {
	from := sort.Search(len(listings), func(i int) bool { return !r.startsAfter([]byte(listings[i].from)) })
	return listings[from:sort.Search(len(listings), func(i int) bool { return r.endsBefore([]byte(listings[i].from)) })]
}

// divide cuts users' keys into ranges with about as many bundles each, or if there are
// none, in which about as many tables start.
func (m *merger) divide(listings []listing, parts int) []keyRange {
	m.sortWaiting()
	var ranges []keyRange
	from := []byte(firstUserKey)
	for i := 1; i < parts; i++ {
		var to []byte
		if len(listings) > 0 {
			to = []byte(listings[i*len(listings)/parts].from)
		} else if len(m.waiting) > 0 {
			to = m.waiting[i*len(m.waiting)/parts].entries[0].key
		}
		if bytes.Compare(from, to) < 0 {
			ranges, from = append(ranges, keyRange{from, to}), to
		}
	}
	return append(ranges, keyRange{from: from})
}

// part returns a merger of some keys of the same files. None may have been read yet.
func (m *merger) part(keys keyRange) *merger {
	part := newMerger(m.fs, m.dir)
	part.keys = keys
	for _, table := range m.waiting {
		if !keys.endsBefore(table.entries[0].key) {
			part.waiting = append(part.waiting, new(*table))
		}
	}
	for _, memtable := range m.open {
		entries := slices.DeleteFunc(slices.Clone(memtable.entries), func(e entry) bool { return keys.startsAfter(e.key) || keys.endsBefore(e.key) })
		if len(entries) > 0 {
			heap.Push(&part.open, &run{entries: entries})
		}
	}
	return part
}

// absorb adds what was found of the keys from one on, which follow all that it has so far.
func (in *inspection) absorb(part *inspection, from string) {
	part.index.pages.Ascend(from, func(first string, p page) bool {
		in.index.pages.Set(first, p)
		return true
	})
	in.index.count += part.index.count
	in.index.sum += part.index.sum
	in.index.bytes += part.index.bytes
	in.index.bundled += part.index.bundled
	in.undo = append(in.undo, part.undo...)
	in.newest = max(in.newest, part.newest)
	in.dead += part.dead
	for id, size := range part.files {
		in.files[id] += size
	}
	maps.Copy(in.flaws, part.flaws)
}
