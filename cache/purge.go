package cache

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

const (
	statsTopic = "cache/stats"
	purgeTopic = "cache/purge"
)

// PeerStats is one peer's part of RingStats.
type PeerStats struct {
	ID guid.ID `json:"id"`
	Stats
}

// RingStats is the figures of all members, and of the guest that asked.
type RingStats struct {
	// Stats is the sum over the members, who count what they served to guests.
	Stats
	Peers []PeerStats `json:"peers"`
	// Unreached lists the GUID prefixes under which a peer did not answer.
	Unreached []string `json:"unreached"`
}

// RingStats asks every member for its figures.
func (c *Cache) RingStats(ctx context.Context) (RingStats, error) {
	replies, unreached, err := c.askAll(ctx, statsTopic, nil, c.answerStats)
	all := RingStats{Unreached: unreached}
	for _, r := range replies {
		peer := PeerStats{ID: r.Peer}
		if json.Unmarshal(r.Data, &peer.Stats) != nil {
			all.Unreached = append(all.Unreached, r.Peer.String())
			continue
		}
		if r.Peer != c.ring.ID() || c.ring.Role() == ring.Member {
			all.Add(peer.Stats)
		}
		all.Peers = append(all.Peers, peer)
	}
	slices.SortFunc(all.Peers, func(a, b PeerStats) int { return a.ID.Compare(b.ID) })
	return all, err
}

func (c *Cache) answerStats(context.Context, []byte) []byte { return marshal(c.Stats()) }

// askAll is Ask, with this peer's reply even if it is a guest.
func (c *Cache) askAll(ctx context.Context, topic string, request []byte, self func(context.Context, []byte) []byte) ([]ring.Reply, []string, error) {
	replies, unreached, err := c.ring.Ask(ctx, topic, request)
	if c.ring.Role() != ring.Member {
		replies = append(replies, ring.Reply{Peer: c.ring.ID(), Data: self(ctx, request)})
	}
	return replies, append([]string{}, unreached...), err
}

// Purged is the outcome of a purge. It reaches the members and the peer that
// asked. Other guests, which may be asleep, keep their copies and are not listed.
type Purged struct {
	// Copies were removed from the Peers that answered.
	Copies int `json:"copies"`
	Peers  int `json:"peers"`
	// Unreached lists the GUID prefixes under which a peer may still hold copies.
	Unreached []string `json:"unreached"`
}

type purgeOrder struct {
	All  bool      `json:"all,omitempty"`
	Keys []guid.ID `json:"keys,omitempty"`
}

// Purge removes a URL from every member. It is the origin's URL, or the URL at
// one of this peer's mirrors.
func (c *Cache) Purge(ctx context.Context, address string) (Purged, error) {
	u, err := url.Parse(strings.Trim(address, pasted))
	if err != nil || !fetchable(u) {
		return Purged{}, fmt.Errorf("%w: %q is not a URL such as https://example.com/file", kv.ErrInvalid, address)
	}
	order := purgeOrder{Keys: []guid.ID{keyOf(canonical(u), false), keyOf(canonical(u), true)}}
	c.mu.Lock()
	if upstream, ok := c.mirrors[u.Port()]; ok {
		order.Keys = append(order.Keys, keyOf(upstream+u.RequestURI(), true))
	}
	c.mu.Unlock()
	return c.purge(ctx, order)
}

// PurgeAll empties every member's cache.
func (c *Cache) PurgeAll(ctx context.Context) (Purged, error) {
	return c.purge(ctx, purgeOrder{All: true})
}

func (c *Cache) purge(ctx context.Context, order purgeOrder) (Purged, error) {
	replies, unreached, err := c.askAll(ctx, purgeTopic, marshal(order), c.answerPurge)
	result := Purged{Unreached: unreached}
	for _, r := range replies {
		var copies int
		if json.Unmarshal(r.Data, &copies) != nil {
			result.Unreached = append(result.Unreached, r.Peer.String())
			continue
		}
		result.Copies += copies
		result.Peers++
	}
	return result, err
}

func (c *Cache) answerPurge(_ context.Context, request []byte) []byte {
	var order purgeOrder
	if json.Unmarshal(request, &order) != nil {
		return nil
	}
	copies := 0
	if order.All {
		copies = c.store.PurgeAll()
	}
	for _, key := range order.Keys {
		copies += c.store.Purge(key)
	}
	return marshal(copies)
}

// invalidate drops an object that a client has changed at the origin. Most
// writes go to URLs that nobody caches, so the whole ring hears of it only if
// this peer or the home had a copy.
func (c *Cache) invalidate(key guid.ID) {
	held := c.store.Purge(key) > 0
	deadline := time.Now().Add(c.patience)
	if home, found := c.homeOf(key); found && home != c.ring.ID() && !c.isSilent(home) {
		_, in, err := c.call(home, &question{verb: verbDrop, key: key, held: held}, deadline)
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
		_, _ = c.purge(ctx, purgeOrder{Keys: []guid.ID{key}}) // copies that it misses expire
	}
}

func keyOf(address string, mirror bool) guid.ID {
	key, _ := identify(address, mirror)
	return key
}

// marshal is for values that JSON always takes.
func marshal(v any) []byte {
	data, _ := json.Marshal(v)
	return data
}
