package dht

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/release"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	statusTopic  = "kringle/status"
	summaryTopic = "kringle/summary"
	copiesTopic  = "kringle/copies"
)

func (n *Node) startStatus() {
	for name, detailed := range map[string]bool{statusTopic: true, summaryTopic: false} {
		n.HandleAsk(name, CacheOnly, func(ctx context.Context, _ []byte) []byte {
			s, err := n.status(ctx, detailed)
			if err != nil {
				return nil
			}
			data, _ := json.Marshal(s)
			return data
		})
	}
	n.HandleAsk(arcTopic, CacheOnly, n.describeArc)
	n.HandleAsk(copiesTopic, CacheOnly, func(ctx context.Context, _ []byte) []byte {
		copies, err := look(ctx, n, func() copyList { return n.core.Arcs.Copies() })
		if err != nil {
			return nil
		}
		return codec.Append(nil, &copies)
	})
}

// SetService shows the address of a service in the peer's status. The one
// named "api" also shows as Status.API.
func (n *Node) SetService(name, address string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.addresses[name] = address
}

// Report shows a figure in the peer's status. It must be quick to compute.
func (n *Node) Report(name string, figure func() float64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.figures[name] = figure
}

// Status describes this peer.
func (n *Node) Status(ctx context.Context) (Status, error) { return n.status(ctx, true) }

// StatusOf describes any member.
func (n *Node) StatusOf(ctx context.Context, peer guid.ID) (s Status, err error) {
	data, err := n.AskPeer(ctx, peer, statusTopic, nil)
	if err == nil && json.Unmarshal(data, &s) != nil {
		err = fmt.Errorf("%w: peer %s is stopping", kv.ErrUnavailable, peer.Short())
	}
	return s, err
}

func (n *Node) status(ctx context.Context, detailed bool) (Status, error) {
	s, err := look(ctx, n, func() Status { return n.view(detailed) })
	if err != nil {
		return s, err
	}
	s.ID, s.Ring, s.Role = n.id, n.Ring(), n.Role()
	s.Addresses, s.Started = n.Addresses(), n.started
	s.Name = n.transport.Name()
	s.Reach = n.transport.Reach()
	s.Host, _ = os.Hostname()
	s.Version = release.Version()
	if n.disk != nil {
		s.DiskRoom, s.DiskFull = n.disk.Room(), n.disk.Full()
	}
	for _, loss := range n.Losses() {
		s.Losses = append(s.Losses, loss.String())
	}
	ops := n.Operations()
	s.Load.Reads, s.Load.Writes = ops.Reads.Count(), ops.Writes.Count()
	n.transport.Measure(&s.Counts, &s.Load)

	n.mu.Lock()
	s.API, s.Services = n.addresses["api"], maps.Clone(n.addresses)
	figures := maps.Clone(n.figures)
	n.mu.Unlock()
	s.Figures = map[string]float64{}
	for name, figure := range figures {
		// JSON has no way to write the others.
		if x := figure(); !math.IsNaN(x) && !math.IsInf(x, 0) {
			s.Figures[name] = x
		}
	}
	return s, nil
}

// view is the state machines' part of a status.
func (n *Node) view(detailed bool) Status {
	o, arcs := n.core.Overlay, n.core.Arcs
	s := Status{
		Ready: arcs.Ready() && n.transport.Reachable(), Unsettled: arcs.Unsettled(), Level: int(arcs.Level()),
		Replicas: arcs.Replicas(), Zone: arcs.Zone(),
		LeafSet: append([]guid.ID{}, o.LeafSet()...), RingSize: int(math.Round(o.Size())),
	}
	s.Settled = s.Unsettled == ""
	for _, c := range arcs.Copies() {
		if c.Retired {
			continue
		}
		s.Counts.Arcs++
		s.Counts.Bytes += c.Bytes
		if c.Leading {
			s.Counts.Leading++
		}
		if detailed {
			s.Arcs = append(s.Arcs, ArcStatus{
				Arc: c.Descriptor.Arc.String(), Replicas: c.Descriptor.Peers(), Leader: c.Leader, Bytes: c.Bytes, Level: int(c.Level),
			})
		}
	}
	if detailed {
		for row, slots := range o.Table() {
			for digit, peers := range slots {
				if len(peers) > 0 {
					s.Table = append(s.Table, Slot{Row: row, Digit: digit, Peers: peers, RTT: o.RTT(peers[0])})
				}
			}
		}
	}
	return s
}

type copyList []wire.Copy

func (l *copyList) Code(c *codec.Codec) { codec.List(c, (*[]wire.Copy)(l), 1<<20) }
