// Package simring runs whole peers, overlay and store, in the seeded simulator,
// on disks that forget unsynced writes. A Trial tries them under mixes of faults.
package simring

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

// Ring is a simulated ring.
type Ring struct {
	*sim.World
	// Config is what each peer starts with, and Sync how slow its disk is.
	Config core.Config
	Sync   time.Duration
	// OnStart, if set, may change a peer's disk and settings at each start.
	OnStart func(p *Peer, config *core.Config)
	// Peers holds all members, up or down, but not those that are gone for good.
	Peers []*Peer
	// Errors holds what peers have logged as errors.
	Errors []string

	// Noise is the chance of each message being lost, late and repeated.
	Noise float64
	// Trace, if set, sees every message that is sent.
	Trace func(from *sim.Node, to guid.ID, m proc.Message)
	cuts  map[[2]guid.ID]bool
}

// Peer is one member. Its Node and Core are replaced at each start.
type Peer struct {
	ID   guid.ID
	Node *sim.Node
	Core *core.Peer
	Disk *Disk
	// Guest peers have no place in the ring, and do not use their disk.
	Guest bool

	ring   *Ring
	joined bool
	known  []guid.ID
	// stopping is the node that was told to stop.
	stopping *sim.Node
}

// New returns a ring with no peers yet.
func New(seed uint64, config core.Config) *Ring {
	r := &Ring{World: sim.New(seed), Config: config, Sync: time.Millisecond, cuts: map[[2]guid.ID]bool{}}
	r.Fate = r.fate
	return r
}

func (r *Ring) fate(from *sim.Node, to guid.ID, m proc.Message) (fate sim.Fate) {
	if r.Trace != nil {
		r.Trace(from, to, m)
	}
	fate.Lost = len(r.cuts) > 0 && r.cuts[[2]guid.ID{from.Self(), to}]
	if rand := r.Rand(); r.Noise > 0 && rand.Float64() < 3*r.Noise {
		d := time.Millisecond << rand.IntN(12)
		fate = [...]sim.Fate{{Lost: true}, {Lost: fate.Lost, Late: d}, {Lost: fate.Lost, Again: d}}[rand.IntN(3)]
	}
	return fate
}

// Add starts a peer, which founds the ring or joins it.
func (r *Ring) Add() *Peer { return r.add(false) }

// AddGuest starts a guest.
func (r *Ring) AddGuest() *Peer { return r.add(true) }

func (r *Ring) add(guest bool) *Peer {
	p := &Peer{ID: guid.Random(r.Rand()), Guest: guest, ring: r, Disk: &Disk{platter: newPlatter(r.Rand().Uint64())}}
	r.Peers = append(r.Peers, p)
	p.Start()
	return p
}

// Grow adds n peers at once, and waits for the ring to settle.
func (r *Ring) Grow(n int) error {
	for range n {
		r.Add()
	}
	return r.Settle(2 * time.Minute)
}

// Up returns the peers that run, frozen or not.
func (r *Ring) Up() []*Peer {
	return slices.DeleteFunc(slices.Clone(r.Peers), func(p *Peer) bool { return !p.Up() })
}

// Wait is RunUntil for conditions too costly to ask after every event.
func (r *Ring) Wait(done func() bool, limit time.Duration) bool {
	for end := r.Now() + limit; !done(); r.Run(50 * time.Millisecond) {
		if r.Now() >= end {
			return false
		}
	}
	return true
}

// Cut drops all messages from any of one group to any of the other.
func (r *Ring) Cut(from, to []*Peer) {
	for _, a := range from {
		for _, b := range to {
			r.cuts[[2]guid.ID{a.ID, b.ID}] = true
		}
	}
}

// Isolate cuts a group off from all other peers, both ways.
func (r *Ring) Isolate(group ...*Peer) {
	rest := slices.DeleteFunc(slices.Clone(r.Peers), func(p *Peer) bool { return slices.Contains(group, p) })
	r.Cut(group, rest)
	r.Cut(rest, group)
}

// Heal undoes all cuts.
func (r *Ring) Heal() { clear(r.cuts) }

// Up reports whether the peer runs.
func (p *Peer) Up() bool { return !p.Node.Crashed() }

// Start runs the peer from what its disk has synced.
func (p *Peer) Start() {
	r, old := p.ring, p.Node
	if p.Node = r.World.Add(p.ID); old != nil {
		p.Node.Skew = old.Skew
	}
	p.Disk = &Disk{Sync: r.Sync, platter: p.Disk.platter, node: p.Node}
	config := r.Config
	config.Overlay.Guest = p.Guest
	config.Arcs.Logger = slog.New(errorLog{slog.DiscardHandler, p})
	if r.OnStart != nil {
		r.OnStart(p, &config)
	}
	var err error
	if p.Guest {
		p.Core, err = core.New(p.Node, nil, config)
	} else {
		p.Core, err = core.New(p.Node, p.Disk, config)
	}
	if err != nil {
		panic(err) // a simulated disk holds only what the same code wrote
	}
	p.Node.Run(p.Core)
	p.Node.Do(func() {
		switch {
		case p.joined && !p.Guest:
			p.Core.Overlay.Resume(p.known)
			p.Node.After(10*time.Second, p.join)
		case len(r.Peers) == 1:
			p.Core.Overlay.Found()
			p.Core.Arcs.Found()
		default:
			p.join()
		}
	})
}

// join offers every member as a contact while the peer is not ready or is stranded.
// It stands for the operator, who hands out a new ticket.
func (p *Peer) join() {
	p.Node.After(10*time.Second, p.join)
	if p.Core.Overlay.Ready() && !p.stranded() {
		return
	}
	var contacts []guid.ID
	for _, other := range p.ring.Peers {
		if other != p && !other.Guest {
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
	reached, rest := []*Peer{p}, p.ring.members()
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

func (p *Peer) remember() {
	if p.Core.Arcs.Ready() {
		p.joined, p.known = true, p.Core.Overlay.Known()
	}
}

// Crash ends the peer in silence, as a power cut does.
func (p *Peer) Crash() {
	p.remember()
	p.Node.Crash()
}

// Kill ends the peer so that its connections close. Unsynced writes are lost too.
func (p *Peer) Kill() {
	p.remember()
	var others []*sim.Node
	for _, other := range p.ring.Up() {
		others = append(others, other.Node)
	}
	p.Node.Kill(others...)
}

// Stop does what SIGTERM does. The peer is down within ten seconds.
func (p *Peer) Stop() {
	node := p.Node
	p.stopping = node
	exit := func() {
		p.remember()
		p.Core.Overlay.Leave()
		node.After(time.Millisecond, p.Kill)
	}
	node.After(10*time.Second, exit)
	node.After(0, func() { p.Core.Arcs.Stop(exit) })
}

// Leave hands everything over and removes the peer, or tells why it could not.
func (p *Peer) Leave(done func(error)) {
	p.Node.After(0, func() {
		p.Core.Arcs.Leave(func(err error) {
			if err == nil {
				p.Core.Overlay.Leave()
				p.Node.After(time.Millisecond, p.Destroy)
			}
			done(err)
		})
	})
}

// Destroy ends the peer for good, with its disk.
func (p *Peer) Destroy() {
	if p.Up() {
		p.Kill()
	}
	p.ring.Peers = slices.DeleteFunc(p.ring.Peers, func(other *Peer) bool { return other == p })
}

// Wipe empties the disk of a peer that is down. It keeps its GUID.
func (p *Peer) Wipe() { p.Disk.platter = newPlatter(p.ring.Rand().Uint64()) }

// Backup copies the disk, and returns how to put the copy back while the peer is
// down. A declared restore is one with --restored.
func (p *Peer) Backup() (restore func(declared bool)) {
	backup := p.Disk.clone()
	return func(declared bool) {
		if p.Disk.platter = backup.clone(); declared {
			p.Disk.life = p.ring.Rand().Uint64() | 1
		}
	}
}

// Submit starts an operation. done is never called if the peer ends first.
func (p *Peer) Submit(op wire.Op, done func(wire.Result)) {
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

// Outages surveys the peers that are up, as `peer status --ring` does.
func (r *Ring) Outages() []arc.Outage {
	copies := map[guid.ID][]wire.Copy{}
	for _, p := range r.Up() {
		copies[p.ID] = p.Core.Arcs.Copies()
	}
	return arc.Survey(copies)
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
