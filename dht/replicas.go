package dht

import (
	"context"
	"fmt"
	"strconv"

	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

// Replication is the ring's number of copies, and how far its arcs have followed.
type Replication = ring.Replication

// startReplicas follows the ring's r, which is the founder's until somebody changes it.
func (n *Node) startReplicas() {
	// Only a guest is refused, and it places nothing.
	n.replicas, _ = n.OpenSetting("replicas", func(value []byte) {
		r, err := strconv.Atoi(string(value))
		if err != nil || checkReplicas(r) != nil {
			r = n.identity.Replicas
		}
		n.post(func() { n.core.Arcs.SetReplicas(r) })
	})
}

func checkReplicas(r int) error {
	if r < 1 || r > wire.MaxReplicas {
		return fmt.Errorf("%w: a ring keeps 1 to %d replicas, not %d", kv.ErrInvalid, wire.MaxReplicas, r)
	}
	return nil
}

// SetReplicas changes the number of copies of each key, for the whole ring. It returns
// once the change stands. The arcs follow while they serve, as Replication shows.
func (n *Node) SetReplicas(ctx context.Context, r int) error {
	if n.Role() != Member {
		return n.notAllowed()
	}
	if err := checkReplicas(r); err != nil {
		return err
	}
	overview, err := n.RingStatus(ctx)
	if err != nil {
		return err
	}
	for _, s := range overview.Peers {
		// A leaf set that does not hold the whole ring is as large as it may get.
		if size := len(s.LeafSet); s.Settled && size < len(overview.Peers)-1 {
			if err := checkLeafSet(size, r); err != nil {
				return fmt.Errorf("%w; restart peer %s with a larger --leaf-set", err, s.ID.Short())
			}
		}
	}
	return n.replicas.Change(ctx, func([]byte) ([]byte, error) { return []byte(strconv.Itoa(r)), nil })
}

// Replication returns the ring's number of copies, and how many arcs have that many.
func (n *Node) Replication(ctx context.Context) (Replication, error) {
	if n.Role() != Member {
		return Replication{}, n.notAllowed()
	}
	// If the ring cannot say, this member's copy is what its arcs go by.
	_ = n.replicas.Refresh(ctx)
	r, err := look(ctx, n, func() int { return n.core.Arcs.Replicas() })
	if err != nil {
		return Replication{}, err
	}
	copies, err := n.copies(ctx)
	if err != nil {
		return Replication{}, err
	}
	margin := arc.MarginOf(copies, nil)
	report := Replication{Replicas: r, Peers: len(copies), Arcs: margin.Arcs}
	for voters := min(r, len(copies)); voters <= r; voters++ {
		report.Done += margin.Voters[voters]
	}
	return report, nil
}
