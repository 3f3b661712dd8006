package cache

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

const purgeTopic = "cache/purge"

// Purged is the outcome of a purge. It reaches the members, and the guests that
// are connected. Others, which may be asleep, keep their copies.
type Purged struct {
	// Copies were removed from the Peers that answered, and from their Guests.
	Copies int `json:"copies"`
	Peers  int `json:"peers"`
	Guests int `json:"guests"`
	// Unreached lists the GUID prefixes under which a peer may still hold copies.
	Unreached []string `json:"unreached"`
}

// Purge removes a URL, or an image with its layers, from every peer. It takes the
// origin's URL, that at one of this peer's mirrors, or a mirror's NAME/PATH.
func (c *Cache) Purge(ctx context.Context, text string) (Purged, error) {
	return c.purgeText(ctx, text, false)
}

// PurgePrefix is Purge for all URLs that start with prefix.
func (c *Cache) PurgePrefix(ctx context.Context, prefix string) (Purged, error) {
	return c.purgeText(ctx, prefix, true)
}

// PurgeAll empties every peer's cache.
func (c *Cache) PurgeAll(ctx context.Context) (Purged, error) {
	return c.purge(ctx, &selector{All: true})
}

func (c *Cache) purgeText(ctx context.Context, text string, prefix bool) (Purged, error) {
	text, prefix = asPrefix(text, prefix)
	places, err := c.places(ctx, text)
	if err != nil {
		return Purged{}, err
	}
	if prefix {
		return c.purge(ctx, prefixesOf(places))
	}
	w := walk{Cache: c, heldOnly: true}
	for _, p := range places {
		if err := w.visit(ctx, p); err != nil {
			return Purged{}, err
		}
	}
	return c.purge(ctx, &selector{Names: w.names})
}

func prefixesOf(places []place) *selector {
	s := &selector{}
	for _, p := range places {
		s.Prefixes = append(s.Prefixes, p.prefix())
	}
	return s
}

func (c *Cache) purge(ctx context.Context, order *selector) (Purged, error) {
	var result Purged
	if c.ring.Role() != ring.Member {
		result.Copies, result.Peers = c.purgeHere(order), 1
	}
	replies, unreached, err := c.ring.Ask(ctx, purgeTopic, marshal(order))
	result.Unreached = append([]string{}, unreached...)
	for _, r := range replies {
		var there Purged
		if json.Unmarshal(r.Data, &there) != nil {
			result.Unreached = append(result.Unreached, r.Peer.String())
			continue
		}
		result.Copies += there.Copies
		result.Guests += there.Guests
		result.Peers++
	}
	return result, err
}

func (c *Cache) answerPurge(_ context.Context, request []byte) []byte {
	var order selector
	if json.Unmarshal(request, &order) != nil {
		return nil
	}
	copies := c.purgeHere(&order)
	result := c.tellGuests(&order)
	result.Copies += copies
	return marshal(result)
}

func (c *Cache) purgeHere(order *selector) (copies int) {
	for _, key := range order.Keys {
		copies += c.store.Purge(key)
	}
	if order.Keys == nil {
		copies = c.store.PurgeWhere(order.matcher())
	}
	return copies
}

// invalidateAfter drops what a write has changed (RFC 9111, 4.4).
func (c *Cache) invalidateAfter(req *request, response http.Header) {
	c.invalidate(req.key)
	base, _ := url.Parse(req.url) // it was just fetched
	for _, name := range []string{"Location", "Content-Location"} {
		other, err := base.Parse(response.Get(name))
		if err == nil && other.Scheme == base.Scheme && strings.EqualFold(other.Host, base.Host) && canonical(other) != req.url {
			key, _ := target{url: canonical(other), mirror: req.mirror, site: req.site}.identify()
			c.invalidate(key)
		}
	}
}

// invalidate drops an object that a client has changed at the origin. Most
// writes go to URLs that nobody caches, so the whole ring hears of it only if
// this peer or the home had a copy.
func (c *Cache) invalidate(key guid.ID) {
	held := c.store.Purge(key) > 0
	deadline := time.Now().Add(c.patience)
	if home, found := c.homeOf(key); found && home != c.ring.ID() && !c.isSilent(home) {
		_, in, err := c.call(home, &question{verb: verbDrop, key: key, held: held}, deadline, nil)
		if err == nil {
			in.Close()
			return
		}
		c.markSilent(home)
	}
	c.dropAsHome(c.ctx, key, held)
}

func (c *Cache) dropAsHome(ctx context.Context, key guid.ID, held bool) {
	if c.store.Purge(key) > 0 || held {
		ctx, cancel := context.WithTimeout(ctx, c.patience)
		defer cancel()
		_, _ = c.purge(ctx, &selector{Keys: []guid.ID{key}}) // copies that it misses expire
	}
}

// marshal is for values that JSON always takes.
func marshal(v any) []byte {
	data, _ := json.Marshal(v)
	return data
}
