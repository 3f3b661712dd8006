// Package simring runs whole peers, overlay and store, in the seeded simulator,
// on disks that forget unsynced writes. A Trial tries them under mixes of faults.
package simring

import (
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
	// NewLevel, if set, gives each new peer's Level.
	NewLevel func() wire.Level
	// NewZone, if set, gives each new peer's Zone.
	NewZone func() string
	// Peers holds all members, up or down, but not those that are gone for good.
	Peers []*Peer
	// Errors holds what peers have logged as errors.
	Errors []string

	// Noise is the chance of each message being lost, late and repeated.
	Noise float64
	// Trace, if set, sees every message that is sent.
	Trace func(from *sim.Node, to guid.ID, m proc.Message)
	// Tamper, if set, may change each operation behind its caller's back, to plant a bug.
	Tamper func(*wire.Op)

	byID    map[guid.ID]*Peer
	evicted []guid.ID
	// cuts last until Heal, and bans for good.
	cuts, bans map[path]bool
	firewalls  firewalls
}

// New returns a ring with no peers yet.
func New(seed uint64, config core.Config) *Ring {
	r := &Ring{
		World: sim.New(seed), Config: config, Sync: time.Millisecond,
		byID: map[guid.ID]*Peer{}, cuts: map[path]bool{}, bans: map[path]bool{},
	}
	r.Fate = r.fate
	return r
}

// Add starts a peer, which founds the ring or joins it.
func (r *Ring) Add() *Peer { return r.add(false) }

// AddGuest starts a guest.
func (r *Ring) AddGuest() *Peer { return r.add(true) }

func (r *Ring) add(guest bool) *Peer {
	p := &Peer{ID: guid.Random(r.Rand()), Guest: guest, ring: r, Disk: &Disk{platter: newPlatter(r.Rand().Uint64())}}
	if r.NewLevel != nil {
		p.Level = r.NewLevel()
	}
	if r.NewZone != nil {
		p.Zone = r.NewZone()
	}
	p.replicas = r.Config.Arcs.Replicas
	r.Peers = append(r.Peers, p)
	r.byID[p.ID] = p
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

func (r *Ring) where(keep func(*Peer) bool) []*Peer {
	return slices.DeleteFunc(slices.Clone(r.Peers), func(p *Peer) bool { return !keep(p) })
}

// Up returns the peers that run, frozen or not.
func (r *Ring) Up() []*Peer { return r.where((*Peer).Up) }

// members returns all peers but the guests, up or down.
func (r *Ring) members() []*Peer { return r.where(func(p *Peer) bool { return !p.Guest }) }

func (r *Ring) runningMembers() []*Peer {
	return r.where(func(p *Peer) bool { return !p.Guest && p.Up() })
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

// Outages surveys the peers that are up, as `peer status --ring` does.
func (r *Ring) Outages() []arc.Outage { return arc.Survey(r.copies()) }

func (r *Ring) copies() map[guid.ID][]wire.Copy {
	copies := map[guid.ID][]wire.Copy{}
	for _, p := range r.Up() {
		copies[p.ID] = p.Core.Arcs.Copies()
	}
	return copies
}
