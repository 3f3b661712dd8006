package cache

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

const statsTopic = "cache/stats"

// PeerStats is one peer's part of RingStats.
type PeerStats struct {
	ID guid.ID `json:"id"`
	Stats
	Mirrors map[string]MirrorStats `json:"mirrors,omitempty"`
}

// RingStats is the figures of all members, and of the guest that asked.
type RingStats struct {
	// Stats and Mirrors are sums over the members, who count what they served to guests.
	Stats
	Mirrors map[string]MirrorStats `json:"mirrors"`
	Peers   []PeerStats            `json:"peers"`
	// Unreached lists the GUID prefixes under which a peer did not answer.
	Unreached []string `json:"unreached"`
}

// RingStats asks every member for its figures.
func (c *Cache) RingStats(ctx context.Context) (RingStats, error) {
	replies, unreached, err := c.askAll(ctx, statsTopic, nil, c.answerStats)
	all := RingStats{Unreached: unreached, Mirrors: map[string]MirrorStats{}}
	for _, r := range replies {
		var peer PeerStats
		if json.Unmarshal(r.Data, &peer) != nil {
			all.Unreached = append(all.Unreached, r.Peer.String())
			continue
		}
		peer.ID = r.Peer
		all.Peers = append(all.Peers, peer)
		if r.Peer == c.ring.ID() && c.ring.Role() != ring.Member {
			continue
		}
		all.Add(peer.Stats)
		for name, figures := range peer.Mirrors {
			all.Mirrors[name] = all.Mirrors[name].Plus(figures)
		}
	}
	slices.SortFunc(all.Peers, func(a, b PeerStats) int { return a.ID.Compare(b.ID) })
	return all, err
}

// MirrorsOf returns each member's figures for each mirror. It is for a caller who
// has the peer, and not its cache.
func MirrorsOf(ctx context.Context, r Ring) map[guid.ID]map[string]MirrorStats {
	replies, _, _ := r.Ask(ctx, statsTopic, nil) // a member that is missed has none
	all := map[guid.ID]map[string]MirrorStats{}
	for _, reply := range replies {
		var peer PeerStats
		if json.Unmarshal(reply.Data, &peer) == nil {
			all[reply.Peer] = peer.Mirrors
		}
	}
	return all
}

func (c *Cache) answerStats(context.Context, []byte) []byte {
	return marshal(PeerStats{c.ring.ID(), c.Stats(), c.MirrorStats()})
}

// askAll is Ask, with this peer's reply even if it is a guest.
func (c *Cache) askAll(ctx context.Context, topic string, request []byte, self func(context.Context, []byte) []byte) ([]ring.Reply, []string, error) {
	replies, unreached, err := c.ring.Ask(ctx, topic, request)
	if c.ring.Role() != ring.Member {
		replies = append(replies, ring.Reply{Peer: c.ring.ID(), Data: self(ctx, request)})
	}
	return replies, append([]string{}, unreached...), err
}
