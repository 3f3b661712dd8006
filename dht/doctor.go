package dht

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/internal/release"
	"github.com/kringle/kringle/ring"
)

const healthTopic = "kringle/health"

// Doctor checks reachability, clocks, disk room, file limits and versions on every member.
func (n *Node) Doctor(ctx context.Context) (ring.Checkup, error) {
	asked := time.Now()
	replies, _, err := n.Ask(ctx, healthTopic, nil)
	if err != nil {
		return ring.Checkup{}, err
	}
	e := examination{asked: asked, took: time.Since(asked)}
	for _, reply := range replies {
		var h ring.Health
		if json.Unmarshal(reply.Data, &h) == nil {
			e.peers = append(e.peers, h)
		}
	}
	for _, peer := range n.transport.Acquaintances() {
		if !slices.ContainsFunc(replies, func(r Reply) bool { return r.Peer == peer }) {
			e.absent = append(e.absent, Absent{ID: peer, Addresses: n.transport.Addresses(peer)})
		}
	}
	checkup := e.checkup()
	checkup.Names = n.transport.Names()
	for _, h := range checkup.Peers {
		checkup.Names[h.ID] = h.Name
	}
	return checkup, nil
}

func (n *Node) describeHealth(context.Context, []byte) []byte {
	h := ring.Health{
		ID: n.id, Name: n.transport.Name(), Release: release.Version(), Reach: n.transport.Reach(), Clock: time.Now(),
		FileLimit: budget.Limit(), FilesShort: budget.Exhausted(), Incompatible: n.transport.Incompatible(),
	}
	if n.disk != nil {
		h.Room = n.disk.Room()
	}
	data, _ := json.Marshal(h)
	return data
}
