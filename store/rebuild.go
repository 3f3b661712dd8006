package store

import "bytes"

const (
	// bundleAbove is the size of a state from which it makes bundles. Badger keeps a smaller
	// one in a single level.
	bundleAbove = 8 << 20
	// denseChanges to one page cost Badger as much as a new bundle costs.
	denseChanges = 6
)

func (c *commit) bundling() bool {
	return c.before.at.bytes+c.before.at.bundled >= c.before.bundleAbove
}

// dueForRebuild decides between writing a page's changes to Badger and making it anew.
func (c *commit) dueForRebuild(at placedPage, changes []entry) bool {
	loose := len(at.marks) + len(changes)
	switch {
	case loose > maxPage:
		return true
	case at.bundle != nil && loose-int(at.bundle.kept) > int(at.bundle.count)/2:
		return true // So at most half of a bundle is hidden.
	case len(changes) < denseChanges || !c.bundling() || c.before.scarce.Load():
		return false
	}
	dense := 0
	for _, e := range changes {
		if bundleable(e.key, e.stored) || e.stored == nil && at.bundle != nil {
			dense++
		}
	}
	return dense >= denseChanges
}

// rebuild puts as many pages in the place of one as its records need, after some changes.
func (c *commit) rebuild(at placedPage, changes []entry) error {
	old, err := c.cursor.records(at)
	if err != nil {
		return err
	}
	c.merged = overlay(c.merged[:0], old, changes)
	var first *bundle
	from, rest, cut := at.from, c.merged, c.cutter(c.merged)
	for more := true; more; {
		n := cut.next(rest)
		p, err := c.makePage(from, rest[:n], cut)
		if err != nil {
			return err
		}
		c.next.set(from, p)
		if from == at.from {
			first = p.bundle
		}
		more = n < len(rest)
		if more {
			from, rest = between(rest[n-1].key, rest[n].key), rest[n:]
		}
	}
	if at.bundle != nil && first == nil {
		c.own = append(c.own, entry{key: listingKey(at.from)})
	}
	return nil
}

// overlay appends records, with changes made to them.
func overlay(merged, records []record, changes []entry) []record {
	for _, e := range changes {
		order := 1
		for len(records) > 0 {
			order = bytes.Compare(records[0].key, e.key)
			if order >= 0 {
				break
			}
			merged, records = append(merged, records[0]), records[1:]
		}
		next := record{key: e.key, stored: e.stored}
		if order == 0 {
			next.loose, records = records[0].loose, records[1:]
		}
		merged = append(merged, next)
	}
	return append(merged, records...)
}

// cutter divides records into pages with bundles of about one size.
type cutter struct {
	bundling bool
	// shared is the start that all keys have, and size that of each bundle.
	shared, size int
}

func (c *commit) cutter(records []record) cutter {
	cut := cutter{bundling: c.bundling()}
	if len(records) == 0 {
		return cut
	}
	cut.shared = sharedStart(records[0].key, records[len(records)-1].key)
	total := 0
	for i := range records {
		total += cut.weight(&records[i])
	}
	cut.size = total/(total/bundleSize+1) + 1
	return cut
}

// weight is a record's share of a bundle, or 0 if it goes into none.
func (cut cutter) weight(r *record) int {
	if !cut.bundling || !bundleable(r.key, r.stored) {
		return 0
	}
	return max(4+len(r.key)-cut.shared+len(r.stored), bundleSize/maxBundled)
}

// next returns how many records make the next page.
func (cut cutter) next(records []record) (n int) {
	for size, loose := 0, 0; n < len(records) && size < cut.size && loose < pageSize; n++ {
		weight := cut.weight(&records[n])
		size += weight
		if weight == 0 && records[n].stored != nil {
			loose++
		}
	}
	return n
}

// makePage writes a bundle if the records are enough for one, and tells Badger which are loose.
func (c *commit) makePage(from string, records []record, cut cutter) (p page, err error) {
	c.bundled = c.bundled[:0]
	size := 0
	for i := range records {
		if weight := cut.weight(&records[i]); weight > 0 {
			size += weight
			c.bundled = append(c.bundled, entry{key: records[i].key, stored: records[i].stored})
		}
	}
	cut.bundling = size >= leastBundle
	for i := range records {
		r := &records[i]
		loose := r.stored
		if cut.weight(r) > 0 {
			loose = nil
		}
		if loose != nil {
			p.marks = append(p.marks, markOf(r.key, loose))
		}
		if !bytes.Equal(loose, r.loose) {
			c.replace(entry{key: c.arena.clone(r.key), stored: c.arena.clone(loose)}, r.loose)
		}
	}
	if !cut.bundling {
		return p, nil
	}
	p.bundle, err = c.bundles.write(c.bundled)
	if err != nil {
		return page{}, err
	}
	p.bundle.kept = uint16(len(p.marks))
	c.own = append(c.own, listing{from, string(c.bundled[len(c.bundled)-1].key), p.bundle}.entry())
	return p, nil
}

// renew makes anew all pages whose bundles are stale, so that their room can be freed.
func (r *records) renew(stale func(page) bool, stop <-chan struct{}) (renewed bool, err error) {
	for from, more := "", true; more && err == nil && !closed(stop); {
		r.writing.Lock()
		var due []placedPage
		due, from, more = r.latest.bundlesFrom(from, stale)
		if len(due) > 0 {
			renewed, err = true, r.commit(func(c *commit) error { return c.rebuildAll(due) })
		}
		r.writing.Unlock()
	}
	return renewed, err
}

func (c *commit) rebuildAll(pages []placedPage) error {
	for _, at := range pages {
		if err := c.rebuild(at, nil); err != nil {
			return err
		}
	}
	return nil
}

// bundlesFrom selects about as many pages as one commit should make, and says where to go on.
func (x *index) bundlesFrom(from string, selected func(page) bool) (pages []placedPage, next string, more bool) {
	const most = 256
	x.pages.Ascend(from, func(first string, p page) bool {
		next, more = first, len(pages) == most
		if !more && p.bundle != nil && selected(p) {
			pages = append(pages, placedPage{first, p})
		}
		return !more
	})
	return pages, next, more
}
