package cache

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

// maxNeighbours is how many peers a home asks before the origin.
const maxNeighbours = 3

// askHome gets an object through its home. If the home is silent, the next
// nearest peer stands in, as it would once the ring has noticed. If that fails
// too, or the home declines, this peer fetches for itself.
func (c *Cache) askHome(req *request, old *objects.Reader) (*answer, error) {
	deadline := time.Now().Add(c.patience)
	home, found := c.ring.Guess(req.key)
	// A guest hears late of peers that join, so the member checks its guess.
	guessed := found && c.ring.Role() != ring.Member
	if !found {
		home, found = c.homeOf(req.key)
	}
	refused := &declinedError{reason: "no member answered"}
	for tries := 0; found && home != c.ring.ID() && tries < 2; tries++ {
		if !c.isSilent(home) {
			a, err := c.request(home, question{verb: verbGet, guessed: guessed && tries == 0}, req, old, deadline)
			if err == nil {
				return a, nil
			}
			if errors.Is(err, errElsewhere) {
				deadline = time.Now().Add(c.patience)
				home, found = c.homeOf(req.key)
				guessed, tries = false, -1
				continue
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

var errElsewhere = errors.New("the peer is not the home")

func (c *Cache) isHome(key guid.ID) bool {
	home, sure := c.ring.Guess(key)
	return sure && home == c.ring.ID()
}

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
		a, err := c.request(peer, question{verb: verbPeek}, req, nil, time.Now().Add(c.patience/2))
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
func (c *Cache) request(peer guid.ID, q question, req *request, old *objects.Reader, deadline time.Time) (*answer, error) {
	q.url, q.site, q.header, q.clearance, q.mirror = req.url, req.site.Name, req.header, req.clearance, req.mirror
	q.head, q.peek, q.lastResort, q.alone, q.onlyIfCached = req.head, req.peek, req.lastResort, req.alone, req.directives.OnlyIfCached
	if old != nil {
		q.have = old.Head.Download
	}
	r, body, err := c.call(peer, &q, deadline, req.interim)
	if err != nil {
		return nil, err
	}
	if r.verdict == elsewhere && q.guessed {
		body.Close()
		return nil, errElsewhere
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
	if r.whole && r.size <= objects.MaxWhole {
		a.arrived, err = body.whole(r.size)
		if err != nil {
			return nil, err
		}
		a.stream = io.NopCloser(bytes.NewReader(a.arrived))
	} else if r.head.Policy.Storable {
		c.resumeIfLost(a, body, req)
	}
	c.keep(a, req, old, q.verb == verbPeek)
	return a, nil
}

func (c *Cache) accepts(req *request, q *question, r *reply) bool {
	// A guest that cannot fetch for itself makes do with the home's variant.
	suits := req.suits(r.head) || req.site.needsMember() && r.head.Scope <= req.clearance
	return suits && r.head.Key == req.key && (r.verdict != sameBody || r.head.Download == q.have && !q.have.IsZero()) &&
		(q.verb != verbPeek || !c.store.Purged(r.head))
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
