package dht

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	companyTopic = "kringle/company"
	epochTopic   = "kringle/epoch"
	// A member that takes longer than memberTimeout counts as down. It still remains.
	memberTimeout = 4 * time.Second
	membersAtOnce = 64
)

// company is one member's answer to who belongs to the ring.
type company struct {
	Peers []trust.Peer `json:"peers"`
	// Former says that the peer that was asked about is or was a member.
	Former bool `json:"former"`
}

func (n *Node) startEpochs() {
	n.HandleAsk(companyTopic, Member, func(_ context.Context, request []byte) []byte {
		about, _ := guid.Parse(string(request))
		data, _ := json.Marshal(company{n.transport.Company(), n.transport.IsMember(about)})
		return data
	})
	n.HandleAsk(epochTopic, Member, func(_ context.Context, request []byte) []byte {
		if next := new(wire.Epoch); codec.Decode(request, next) == nil {
			n.transport.Epochs().Announce(next)
		}
		return nil
	})
}

// changeKey starts an epoch without the evicted member, or with all if that is
// zero. It does nothing for a guest, which holds no key.
//
// Each member is asked directly, for a broadcast would pass through the evicted
// one. So that one notices nothing until all others refuse an epoch of its own.
func (n *Node) changeKey(ctx context.Context, evicted guid.ID) error {
	remaining, answering, isMember := n.takeRoll(ctx, evicted)
	if ctx.Err() != nil {
		return fmt.Errorf("%w: %w", kv.ErrUnavailable, ctx.Err())
	}
	if !isMember && !evicted.IsZero() {
		return nil
	}
	next, err := n.transport.Epochs().Next(remaining)
	if err != nil {
		return fmt.Errorf("%w: %w", kv.ErrUnavailable, err)
	}
	n.askEach(ctx, answering, epochTopic, codec.Append(nil, &next.Heads[0]))
	if err := n.transport.StartEpoch(next); err != nil {
		return err
	}
	if !slices.ContainsFunc(n.transport.Epochs().Public().Heads, func(e wire.Epoch) bool { return e.Key == next.Heads[0].Key }) {
		return fmt.Errorf("%w: another member is changing the ring's key; try again in a minute", kv.ErrUnavailable)
	}
	return nil
}

// takeRoll asks every member but one whom it knows, and then those in turn.
func (n *Node) takeRoll(ctx context.Context, evicted guid.ID) (remaining []trust.Peer, answering []guid.ID, isMember bool) {
	found := map[trust.Peer]bool{{ID: n.id, Role: Member}: true}
	for unasked := []guid.ID{n.id}; len(unasked) > 0; {
		replies := n.askEach(ctx, unasked, companyTopic, []byte(evicted.String()))
		unasked = nil
		for member, data := range replies {
			var c company
			_ = json.Unmarshal(data, &c)
			answering = append(answering, member)
			isMember = isMember || c.Former
			for _, p := range c.Peers {
				if p.ID == evicted || found[p] {
					continue
				}
				found[p] = true
				if p.Role == Member {
					unasked = append(unasked, p.ID)
				}
			}
		}
	}
	// If the roster cannot hold all, guests must join again.
	remaining = slices.SortedFunc(maps.Keys(found), func(a, b trust.Peer) int { return cmp.Compare(a.Role, b.Role) })
	for len(remaining) > wire.MaxRoster && remaining[len(remaining)-1].Role != Member {
		remaining = remaining[:len(remaining)-1]
	}
	return remaining, answering, isMember
}

// askEach returns the replies of those members that answer.
func (n *Node) askEach(ctx context.Context, members []guid.ID, topic string, request []byte) map[guid.ID][]byte {
	var mu sync.Mutex
	replies := map[guid.ID][]byte{}
	var asking errgroup.Group
	asking.SetLimit(membersAtOnce)
	for _, member := range members {
		asking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, memberTimeout)
			defer cancel()
			if data, err := n.AskPeer(ctx, member, topic, request); err == nil {
				mu.Lock()
				defer mu.Unlock()
				replies[member] = data
			}
			return nil
		})
	}
	_ = asking.Wait()
	return replies
}
