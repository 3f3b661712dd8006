package arc

import (
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

const (
	// tick is the pace of whatever is awake. An idle peer does not tick.
	tick = 20 * time.Millisecond
	// round is the pace of the checks that send nothing while all is well.
	round = time.Second
	// auditRounds pass between two audits, of one replica each, so upkeep does not
	// grow with the number of arcs.
	auditRounds = 10
)

func (r *replica) wake() {
	if !r.awake && r.lead != nil {
		for _, f := range r.lead.followers {
			f.heard = r.h.steady
		}
	}
	r.awake = true
	r.h.wake()
}

func (h *Host) wake() {
	if !h.ticking {
		h.ticking = true
		h.env.After(tick, h.tick)
	}
}

func (h *Host) tick() {
	h.steady += tick
	h.ticking = false
	for _, r := range h.replicas {
		switch {
		case !r.awake:
		case r.lead != nil:
			r.awake = r.lead.tick()
		default:
			r.awake = r.node != nil && r.tickFollower()
		}
		if r.awake {
			h.wake()
		}
	}
	h.peers.tick()
	h.client.tick()
	h.checkDeparture()
}

func (h *Host) round() {
	h.env.After(round, h.round)
	h.rounds++
	h.peers.round()
	h.directory.shrink(h.self.Hi)
	if h.disk == nil {
		return
	}
	h.each(func(r *replica) {
		if r.incoming != nil && h.env.Now()-r.incoming.heard > snapshotPatience {
			r.abandonSnapshot()
		}
		if r.lead != nil {
			r.lead.reconsider()
			r.lead.sweepExpired()
		} else if r.inMotion() {
			r.want() // it may have missed the end of the move, and its own removal
		}
	})
	if n := len(h.replicas); n > 0 {
		h.replicas[h.rounds%n].seekNews()
		if h.rounds%auditRounds == 0 {
			h.replicas[h.rounds/auditRounds%n].audit()
		}
	}
	if h.ring.Ready() && h.directory.lookup(h.self.Hi) == nil {
		h.find(h.self.Hi, true) // the answers to its pull were lost
	}
	h.sayFarewells()
	h.scrubNext()
	h.trash.clean()
}

// audit makes sure that a sleeping replica is still wanted, and still led.
func (r *replica) audit() {
	if r.lead != nil {
		r.lead.rouse()
	}
	r.want()
}

// seekNews asks the ring about an arc whose known members do not help.
func (r *replica) seekNews() {
	if r.pauses > 0 || !r.retired && r.leader != 0 {
		return
	}
	if r.retired {
		r.announceGone()
	}
	r.h.find(r.arc().Midpoint().Hi, true)
}

// LeafSetChanged tells the host that the ring around it is different.
func (h *Host) LeafSetChanged() {
	h.viewChanged = h.env.Now()
	h.each(func(r *replica) {
		if r.lead != nil {
			r.lead.reconsider()
		}
	})
	if h.directory.pull == nil && h.disk != nil {
		h.directory.pull = h.env.After(tick, h.pullDescriptors)
	}
}

// Suspect tells the host that a peer may be down, or may be back.
func (h *Host) Suspect(id guid.ID) {
	if h.peers.byID[id] == nil {
		return
	}
	h.peers.probe(id)
	h.each(func(r *replica) {
		if m, ok := r.member(r.leader); ok && m.Peer == id {
			r.want()
		}
	})
}

// Down tells the host that a peer is down, until it speaks again.
func (h *Host) Down(id guid.ID) {
	if p := h.peers.byID[id]; p != nil {
		h.peers.markDown(p)
	}
}

// Evict has a peer's replicas replaced at once.
func (h *Host) Evict(id guid.ID) {
	p := h.peers.get(id)
	p.evicted = true
	h.peers.markDown(p)
	h.peerChanged(p)
}

// peerChanged wakes the arcs that a peer is a member of.
func (h *Host) peerChanged(p *peer) {
	h.each(func(r *replica) {
		if r.lead != nil {
			r.lead.reconsider()
		}
		r.others(func(m wire.Member) {
			switch {
			case m.Peer != p.id:
			case r.lead != nil:
				r.lead.rouse()
			case p.down && m.ID == r.leader:
				r.forgetLeader()
			case !p.down && r.leader == 0 && r.wait.on:
				r.lostLeader()
			}
		})
	})
	if p.down {
		h.client.peerDown(p.id)
	}
}
