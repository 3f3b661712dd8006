package cache

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/ring"
)

// maxNeighbours is how many peers a home asks before the origin.
const maxNeighbours = 3

// askHome gets an object through its home. If the home is silent, the next
// nearest peer stands in, as it would once the ring has noticed. If that fails
// too, or the home declines, this peer fetches for itself.
func (c *Cache) askHome(req *request, old *objects.Reader) (*answer, error) {
	deadline := time.Now().Add(c.patience)
	home, found := c.homeOf(req.key)
	refused := &declinedError{reason: "no member answered"}
	for tries := 0; found && home != c.ring.ID() && tries < 2; tries++ {
		if !c.isSilent(home) {
			a, err := c.request(home, verbGet, req, old, deadline)
			if err == nil {
				return a, nil
			}
			if errors.As(err, &refused) {
				break
			}
			c.markSilent(home)
			deadline = time.Now().Add(c.patience / 2)
		}
		home, found = c.standIn(req.key, home)
	}
	if req.site.needsMember() && c.ring.Role() != ring.Member && !req.directives.OnlyIfCached {
		return nil, errors.New("only members can fetch for this mirror: " + refused.reason)
	}
	here := *req
	here.atHome, here.adopts, here.doubted = true, found && home == c.ring.ID(), refused.silent
	a, err := c.get(c.ctx, &here)
	if err == nil && !here.adopts {
		a.note = "fetched for this peer alone: " + c.whyAlone(req, refused)
	}
	return a, err
}

func (c *Cache) whyAlone(req *request, refused *declinedError) string {
	if unusual := req.unusual(); unusual != nil && c.ring.Role() != ring.Member {
		return "a guest's request has the unusual header " + unusual[0]
	}
	return cmp.Or(refused.reason, "its home could not fetch it")
}

// declinedError is a peer's word that the asker should fetch for itself.
type declinedError struct {
	reason string
	silent bool
}

func (e *declinedError) Error() string { return "the peer declined: " + e.reason }

func (c *Cache) homeOf(key guid.ID) (guid.ID, bool) {
	ctx, cancel := context.WithTimeout(c.ctx, c.patience/4)
	defer cancel()
	home, err := c.ring.Home(ctx, key)
	return home, err == nil
}

// standIn picks the peer that follows a silent home, if this peer knows it.
func (c *Cache) standIn(key, home guid.ID) (guid.ID, bool) {
	peers := c.nearest(key)
	if !slices.Contains(peers, home) {
		return guid.ID{}, false
	}
	if c.ring.Role() == ring.Member {
		peers = append(peers, c.ring.ID())
	}
	if peers = slices.DeleteFunc(peers, c.isSilent); len(peers) == 0 {
		return guid.ID{}, false
	}
	return slices.MinFunc(peers, key.Nearer), true
}

// nearest returns the leaf set, the nearest to key first.
func (c *Cache) nearest(key guid.ID) []guid.ID {
	ctx, cancel := context.WithTimeout(c.ctx, c.patience/4)
	defer cancel()
	peers, _ := c.ring.LeafSet(ctx)
	slices.SortFunc(peers, key.Nearer)
	return peers
}

// adopt takes an object from the peer that was its home before us, or gives nil.
func (c *Cache) adopt(req *request) *answer {
	peers := slices.DeleteFunc(c.nearest(req.key), func(peer guid.ID) bool {
		return c.isSilent(peer) || c.passesOver(silence{peer, verbPeek})
	})
	for _, peer := range peers[:min(len(peers), maxNeighbours)] {
		a, err := c.request(peer, verbPeek, req, nil, time.Now().Add(c.patience/2))
		if errors.Is(err, errPeerLost) {
			c.passOver(silence{peer, verbPeek})
		}
		if err == nil {
			return a
		}
	}
	return nil
}

// request gets an object from a peer, and keeps a copy.
func (c *Cache) request(peer guid.ID, v verb, req *request, old *objects.Reader, deadline time.Time) (*answer, error) {
	q := question{
		verb: v, url: req.url, site: req.site.Name, header: req.header, clearance: req.clearance, mirror: req.mirror,
		head: req.head, peek: req.peek, lastResort: req.lastResort, alone: req.alone, onlyIfCached: req.directives.OnlyIfCached,
	}
	if old != nil {
		q.have = old.Head.Download
	}
	r, body, err := c.call(peer, &q, deadline, req.interim)
	if err != nil {
		return nil, err
	}
	if !r.hasHead() || !c.accepts(req, &q, r) {
		body.Close()
		return nil, &declinedError{r.reason, r.silent}
	}
	a := &answer{head: r.head, cookies: r.cookies, story: r.story, stream: body, abort: body.abort}
	if r.verdict == sameBody {
		body.Close()
		c.renew(a, old, r.head)
		return a, nil
	}
	if a.tier.isHit() {
		a.tier = fromPeer
	}
	if req.peek {
		return a, nil
	}
	if r.head.Policy.Storable {
		var aborted atomic.Bool
		resume := c.resumer(req, r.head)
		a.abort = func() { aborted.Store(true); body.abort() }
		a.stream = &resumable{ReadCloser: body, resume: func(offset int64, sum uint32) (io.ReadCloser, error) {
			if aborted.Load() {
				return nil, context.Canceled
			}
			c.markSilent(peer)
			return resume(offset, sum)
		}}
	}
	c.keep(a, req, old, v == verbPeek)
	return a, nil
}

func (c *Cache) accepts(req *request, q *question, r *reply) bool {
	// A guest that cannot fetch for itself makes do with the home's variant.
	suits := req.suits(r.head) || req.site.needsMember() && r.head.Scope <= req.clearance
	return suits && r.head.Key == req.key && (r.verdict != sameBody || r.head.Download == q.have && !q.have.IsZero()) &&
		(q.verb != verbPeek || !c.store.Purged(r.head))
}

// call puts a question to a peer, which must show life by the deadline. The
// caller closes the reader, which yields the body if the reply has one.
func (c *Cache) call(peer guid.ID, q *question, deadline time.Time, onInterim func(int, http.Header)) (*reply, *frameReader, error) {
	ctx, cancel := context.WithDeadline(c.ctx, deadline)
	defer cancel()
	stream, err := c.ring.OpenStream(ctx, peer, protocol)
	if err != nil {
		return nil, nil, lost(err)
	}
	in := newFrameReader(stream, c.patience)
	in.release = context.AfterFunc(c.ctx, in.abort)
	// The write may block on a frozen peer.
	unwatch := context.AfterFunc(ctx, in.abort)
	_ = newFrameWriter(stream).write(frameMessage, codec.Append(nil, q), true) // the read fails too
	unwatch()
	for range origin.MaxInterim + 1 {
		var r reply
		if err := in.message(deadline, &r); err != nil {
			in.Close()
			return nil, nil, err
		}
		if r.verdict != interim {
			return &r, in, nil
		}
		if onInterim != nil {
			onInterim(r.status, r.cookies)
		}
		deadline = time.Now().Add(c.patience)
	}
	in.Close()
	return nil, nil, lost(codec.ErrMalformed)
}

// silence is a peer's failure to answer. A neighbour gets less time than a home,
// so its silence does not cost it its place as a home.
type silence struct {
	peer guid.ID
	verb verb
}

func (c *Cache) isSilent(home guid.ID) bool { return c.passesOver(silence{home, verbGet}) }
func (c *Cache) markSilent(home guid.ID)    { c.passOver(silence{home, verbGet}) }

func (c *Cache) passesOver(s silence) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Now().Before(c.silent[s])
}

// passOver spares the next requests the wait, while the overlay probes the peer.
func (c *Cache) passOver(s silence) {
	if c.ctx.Err() != nil {
		return
	}
	c.ring.Suspect(s.peer)
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(c.silent, func(_ silence, until time.Time) bool { return now.After(until) })
	c.silent[s] = now.Add(3 * c.patience)
}
