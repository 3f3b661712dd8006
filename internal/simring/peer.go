package simring

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
	"github.com/kringle/kringle/testnet/sim"
)

// Peer is one member. Its Node and Core are replaced at each start.
type Peer struct {
	ID   guid.ID
	Node *sim.Node
	Core *core.Peer
	Disk *Disk
	// Guest peers have no place in the ring, and do not use their disk.
	Guest bool
	// Level is that of the release which the next start runs. Zero is the latest.
	Level wire.Level
	// Zone is where the next start says that the peer stands.
	Zone string
	// Lag is added to the latency of all that is sent to the peer.
	Lag time.Duration

	ring   *Ring
	joined bool
	known  []guid.ID
	// replicas is the last r that it has heard of.
	replicas int
	// stopping and leaving are the nodes that were told to.
	stopping, leaving *sim.Node
	// diskSwapped says that Core tells of a disk which the peer no longer has.
	diskSwapped bool
	// rolledBack holds the replicas that the peer had when its disk went back in time.
	rolledBack []ofGroup
	// staysFull says that the disk is full for good.
	staysFull  bool
	firewalled bool
}

// Up reports whether the peer runs.
func (p *Peer) Up() bool { return !p.Node.Crashed() }

// Start runs the peer from what its disk has synced.
func (p *Peer) Start() {
	r, old := p.ring, p.Node
	p.Node = r.World.Add(p.ID)
	if old != nil {
		p.Node.Skew = old.Skew
	}
	p.Disk = &Disk{Sync: r.Sync, NoRoom: p.staysFull, platter: p.Disk.platter, node: p.Node}
	p.diskSwapped = false
	config := r.Config
	config.Overlay.Guest, config.Arcs.Level = p.Guest, p.Level
	config.Arcs.Zone, config.Arcs.Replicas = p.Zone, p.replicas
	config.Arcs.Logger = slog.New(errorLog{slog.DiscardHandler, p})
	if r.OnStart != nil {
		r.OnStart(p, &config)
	}
	var disk store.Disk
	if !p.Guest {
		disk = p.Disk
	}
	var err error
	p.Core, err = core.New(p.Node, disk, config)
	if err != nil {
		panic(err) // a simulated disk holds only what the same code wrote
	}
	p.Node.Run(p.Core)
	p.Node.Do(p.enterRing)
}

func (p *Peer) enterRing() {
	for _, id := range p.ring.evicted {
		if id != p.ID {
			p.ban(id)
		}
	}
	switch {
	case p.joined && !p.Guest:
		p.Core.Overlay.Resume(p.known)
		p.Node.After(10*time.Second, p.join)
	case len(p.ring.Peers) == 1:
		p.Core.Overlay.Found()
		p.Core.Arcs.Found()
		p.Node.After(10*time.Second, p.join)
	default:
		p.join()
	}
}

// join offers every member as a contact while the peer is not ready or is stranded.
// It stands for the operator, who hands out a new ticket.
func (p *Peer) join() {
	p.Node.After(10*time.Second, p.join)
	if p.Core.Overlay.Ready() && !p.stranded() {
		return
	}
	var contacts []guid.ID
	for _, other := range p.ring.members() {
		if other != p {
			contacts = append(contacts, other.ID)
		}
	}
	if len(contacts) > 0 {
		p.Core.Overlay.Join(contacts)
	}
}

// stranded reports that no chain of acquaintance leads to some member, because the
// peers that knew both sides have left.
func (p *Peer) stranded() bool {
	knows := func(a, b *Peer) bool { return slices.Contains(a.Core.Overlay.Known(), b.ID) }
	reached, rest := []*Peer{p}, p.ring.runningMembers()
	for i := 0; i < len(reached); i++ {
		rest = slices.DeleteFunc(rest, func(other *Peer) bool {
			linked := other == p || knows(reached[i], other) || knows(other, reached[i])
			if linked {
				reached = append(reached, other)
			}
			return linked
		})
	}
	return len(rest) > 0
}

// remember stands for the file in which a real peer keeps the members it knows.
func (p *Peer) remember() {
	if p.Core.Arcs.Ready() {
		p.joined, p.known = true, p.Core.Overlay.Known()
	}
}

// Submit starts an operation. done is never called if the peer ends first.
func (p *Peer) Submit(op wire.Op, done func(wire.Result)) {
	if p.ring.Tamper != nil {
		p.ring.Tamper(&op)
	}
	host := p.Core.Arcs
	p.Node.After(0, func() { host.Do(op, done) })
}

// Do runs the world until an operation has ended.
func (p *Peer) Do(op wire.Op) wire.Result {
	result, ended := wire.Result{Status: wire.Unknown}, false
	p.Submit(op, func(r wire.Result) { result, ended = r, true })
	p.ring.RunUntil(func() bool { return ended }, 11*time.Second)
	return result
}

type errorLog struct {
	slog.Handler
	peer *Peer
}

func (errorLog) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelError }

func (l errorLog) Handle(_ context.Context, record slog.Record) error {
	line := fmt.Sprintf("%v %s: %s", l.peer.ring.Now(), l.peer.ID.Short(), record.Message)
	for attr := range record.Attrs {
		line += " " + attr.String()
	}
	l.peer.ring.Errors = append(l.peer.ring.Errors, line)
	return nil
}
