package cache

import (
	"context"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

// Members move files among themselves by an offer, which the other takes up by
// asking for the copy. A guest can do neither.

const (
	// handOvers is how many files a member that leaves offers at once.
	handOvers = 4
	// securePeriod is how often all pinned files are offered again, in case a
	// member has lost its folder.
	securePeriod = 10 * time.Minute
)

// nextHolder returns the member that is asked for a key if this one is not: its
// home, or for the home itself the next nearest.
func (c *Cache) nextHolder(key guid.ID) (guid.ID, bool) {
	home, found := c.homeOf(key)
	if found && home != c.ring.ID() && !c.isSilent(home) {
		return home, true
	}
	peers := slices.DeleteFunc(c.nearest(key), c.isSilent)
	if len(peers) == 0 {
		return guid.ID{}, false
	}
	return peers[0], true
}

// offer reports whether the peer now holds the object, or a newer one.
func (c *Cache) offer(peer guid.ID, head *objects.Head) bool {
	q := &question{verb: verbOffer, key: head.Key, have: head.Download}
	r, in, err := c.call(peer, q, time.Now().Add(5*c.patience), nil)
	if err != nil {
		c.markSilent(peer)
		return false
	}
	in.Close()
	return r.verdict == taken
}

// takeOffer copies an object from the member that offers it.
func (c *Cache) takeOffer(ctx context.Context, from guid.ID, q *question) bool {
	if c.store.Holds(q.key, func(h *objects.Head) bool { return h.Download == q.have }) {
		return true
	}
	r, body, err := c.call(from, &question{verb: verbCopy, key: q.key, have: q.have}, time.Now().Add(5*c.patience), nil)
	if err != nil {
		return false
	}
	if r.verdict != withBody || r.head.Key != q.key {
		body.Close()
		return false
	}
	if c.store.Holds(q.key, func(h *objects.Head) bool { return h.Replaces(r.head) && h.Checked.After(r.head.Checked) }) {
		body.Close()
		return true
	}
	kept := c.store.Add(r.head, true, nil, body, func(int64, uint32) (io.ReadCloser, error) { return nil, errCut })
	if kept == nil {
		body.Close()
		return false
	}
	defer kept.Close()
	kept.Until(ctx)
	_, _ = io.Copy(io.Discard, kept)
	return kept.Settled(ctx)
}

// offered returns the very object that this member has offered, or nil.
func (c *Cache) offered(caller ring.Caller, q *question) *answer {
	found, _ := c.store.Find(q.key, func(h *objects.Head) bool {
		return h.Download == q.have && (caller.Local || h.Scope == origin.Public)
	})
	if found == nil {
		return nil
	}
	return stored(found)
}

// handOver gives each file to the member that will be asked for it once this one has left.
func (c *Cache) handOver(ctx context.Context) {
	if !c.begin() {
		return
	}
	defer c.work.Done()
	var offers errgroup.Group
	offers.SetLimit(handOvers)
	var lost atomic.Int64
	all := c.store.Objects()
	// Where room is short, what comes last stays.
	slices.SortFunc(all, func(a, b objects.Object) int { return a.Head.Checked.Compare(b.Head.Checked) })
	for _, o := range all {
		offers.Go(func() error {
			if ctx.Err() != nil || !c.passOn(o.Head) {
				lost.Add(1)
			}
			return nil
		})
	}
	_ = offers.Wait() // none fails
	if lost.Load() > 0 {
		c.log.Warn("no member took some of the cache's files; they will be downloaded again", "files", lost.Load(), "of", len(all))
	}
}

func (c *Cache) passOn(head *objects.Head) bool {
	peer, ok := c.nextHolder(head.Key)
	return ok && c.offer(peer, head)
}

// keepPins offers pinned files whenever there are new ones, or other members.
// Each holder offers to the home, and the home to the next nearest.
func (c *Cache) keepPins() {
	var peers []guid.ID
	var began time.Time
	secured := map[guid.ID]bool{}
	for {
		var next <-chan time.Time
		changed := c.repinned
		if len(c.pins.Load().list) > 0 {
			next, changed = time.After(min(c.patience, time.Second)), nil
		}
		select {
		case <-next:
		case <-changed:
			continue
		case <-c.ctx.Done():
			return
		}
		now := c.nearest(c.ring.ID())
		if !slices.Equal(now, peers) || time.Since(began) > securePeriod {
			peers, began = now, time.Now()
			clear(secured)
			c.unsecured.Store(true)
		}
		if c.unsecured.Swap(false) && len(peers) > 0 && !c.securePins(secured) {
			began = time.Now().Add(30*time.Second - securePeriod) // try again sooner
		}
	}
}

func (c *Cache) securePins(secured map[guid.ID]bool) (all bool) {
	all = true
	for _, o := range c.store.Objects() {
		if o.Pinned && !secured[o.Head.Download] && c.ctx.Err() == nil {
			secured[o.Head.Download] = c.passOn(o.Head)
			all = all && secured[o.Head.Download]
		}
	}
	return all
}
