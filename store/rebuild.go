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
func (c *commit) dueForRebuild(at placedPage, changes []record) bool {
	hidden := at.hidden() + len(changes)
	switch {
	case len(at.marks)+len(changes) > maxPage:
		return true
	case c.before.scarce.Load():
		// What is left of a bundle would take room before a sweep frees any.
		return at.bundle != nil && hidden >= int(at.bundle.count)
	case at.bundle != nil && hidden > int(at.bundle.count)/2:
		return true
	case len(changes) < denseChanges || !c.bundling():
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
func (c *commit) rebuild(at placedPage, changes []record) error {
	old, err := c.cursor.records(at)
	if err != nil {
		return err
	}
	c.merged = overlay(c.merged[:0], old, changes)
	total := weigh(c.merged, c.bundling())
	weight := total/(total/bundleSize+1) + 1 // So all bundles are of about one size.
	for from, rest := at.from, c.merged; ; {
		n, bundled := nextPage(rest, weight)
		p, err := c.makePage(from, rest[:n], bundled)
		if err != nil {
			return err
		}
		c.next.set(from, p)
		if from == at.from && at.bundle != nil && p.bundle == nil {
			c.own = append(c.own, record{key: listingKey(from)})
		}
		if n == len(rest) {
			return nil
		}
		from, rest = between(rest[n-1].key, rest[n].key), rest[n:]
	}
}

// weigh sets the weights of records, and returns their sum.
func weigh(records []record, bundling bool) (total int) {
	if len(records) == 0 {
		return 0
	}
	shared := sharedStart(records[0].key, records[len(records)-1].key)
	for i := range records {
		r := &records[i]
		r.weight = 0
		if bundling && bundleable(r.key, r.stored) {
			r.weight = max(4+len(r.key)-shared+len(r.stored), bundleSize/maxBundled)
		}
		total += r.weight
	}
	return total
}

// nextPage returns how many records make the next page, and how many of those its bundle.
func nextPage(records []record, weight int) (n, bundled int) {
	sum := 0
	for loose := 0; n < len(records) && sum < weight && loose < pageSize; n++ {
		if r := &records[n]; r.weight > 0 {
			sum += r.weight
			bundled++
		} else if r.stored != nil {
			loose++
		}
	}
	if sum < leastBundle {
		return n, 0
	}
	return n, bundled
}

// makePage writes a page's bundle, and tells Badger which of its records are loose.
func (c *commit) makePage(from string, records []record, bundled int) (p page, err error) {
	for i := range records {
		r := &records[i]
		loose := r.stored
		if bundled > 0 && r.weight > 0 {
			loose = nil
		}
		if loose != nil {
			p.marks = append(p.marks, markOf(r.key, loose))
		}
		if !bytes.Equal(loose, r.loose) {
			c.replace(entry{key: c.arena.clone(r.key), stored: c.arena.clone(loose)}, r.loose)
		}
	}
	if bundled == 0 {
		return p, nil
	}
	p.bundle, err = c.bundles.write(records, bundled)
	if err != nil {
		return page{}, err
	}
	c.own = append(c.own, listing{from, string(records[len(records)-1].key), p.bundle}.record())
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
