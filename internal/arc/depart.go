package arc

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// leavePatience is how long an arc may lack the peers for a hand-over before
// leaving fails.
const leavePatience = 3 * time.Second

// departure is this peer's stop or leave.
type departure struct {
	stopping, leaving bool
	stopped           []func()
	left              func(error)
	// hopeful is when leaving last looked possible.
	hopeful   time.Duration
	farewells []*farewell
}

func (d *departure) begun() bool { return d.stopping || d.leaving }

// Stop hands over the leaderships, and sees to it that every arc that can keeps
// a majority without this peer. Then it calls done.
func (h *Host) Stop(done func()) {
	h.departure.stopping = true
	h.departure.stopped = append(h.departure.stopped, done)
	h.depart()
}

// Leave has every replica moved to other peers, for good. Then it calls done.
func (h *Host) Leave(done func(error)) {
	if h.departure.leaving {
		h.env.After(0, func() { done(errors.New("this peer is already leaving")) })
		return
	}
	h.departure.leaving, h.departure.left, h.departure.hopeful = true, done, h.env.Now()
	h.depart()
}

func (h *Host) depart() {
	if h.disk != nil {
		h.peers.announce()
	}
	h.each(func(r *replica) {
		r.others(func(m wire.Member) { h.peers.probe(m.Peer) })
		if r.audit(); r.lead != nil {
			r.lead.reconsider()
		}
	})
	h.wake()
}

func (h *Host) checkDeparture() {
	d := &h.departure
	if len(d.stopped) == 0 && d.left == nil {
		return
	}
	if h.steady%heartbeat == 0 {
		h.sayFarewells()
	}
	if len(d.stopped) > 0 && !slices.ContainsFunc(h.replicas, (*replica).neededToStop) &&
		!slices.ContainsFunc(d.farewells, func(f *farewell) bool { return f.proof.Members.Majority(h.up) }) {
		for _, done := range d.stopped {
			h.saveThen(done)
		}
		d.stopped = nil
	}
	if d.left != nil {
		h.checkLeave()
	}
	h.wake()
}

func (h *Host) saveThen(done func()) {
	if h.disk == nil {
		done()
	} else {
		h.commit(done)
	}
}

func (h *Host) checkLeave() {
	d := &h.departure
	done := d.left
	if len(d.farewells) == 0 && !slices.ContainsFunc(h.replicas, func(r *replica) bool { return !r.retired }) {
		d.left = nil
		h.saveThen(func() { done(nil) })
		return
	}
	i := slices.IndexFunc(h.replicas, func(r *replica) bool { return !r.retired && !r.canLeave() })
	if i < 0 {
		d.hopeful = h.env.Now()
	} else if h.env.Now()-d.hopeful > leavePatience {
		d.leaving, d.left = false, nil
		h.peers.announce()
		if missing := h.missing(h.replicas[i].desc); len(missing) > 0 {
			done(fmt.Errorf("arc %v cannot be handed over while peers %v are down: start them, then leave again", h.replicas[i].arc(), missing))
		} else {
			done(errors.New("no other peer can take this one's keys: add a peer first, or export the keys and stop this one"))
		}
	}
}

func (h *Host) missing(d *wire.Descriptor) []guid.ID {
	return slices.DeleteFunc(d.Peers(), func(id guid.ID) bool { return !h.peers.down(id) })
}

func (h *Host) up(m wire.Member) bool { return !h.peers.down(m.Peer) }

// remains reports that another member is up and means to stay so.
func (r *replica) remains(m wire.Member) bool {
	v := r.h.peers.vitalsOf(m.Peer)
	return m.ID != r.id && r.h.up(m) && !v.Stopping && !v.Leaving
}

func (r *replica) hasSpare() bool {
	voters := r.desc.Peers()
	return slices.ContainsFunc(r.h.ring.LeafSet(), func(id guid.ID) bool { return r.h.spare(id) && !slices.Contains(voters, id) })
}

func (r *replica) canLeave() bool {
	rest := slices.DeleteFunc(slices.Clone(r.desc.Members), func(m wire.Member) bool { return m.ID == r.id })
	return r.desc.Members.Majority(r.h.up) && (r.hasSpare() || rest.Majority(r.h.up) && slices.ContainsFunc(rest, r.remains))
}

// neededToStop reports that the arc would do better if this peer waited.
func (r *replica) neededToStop() bool {
	members := r.desc.Members
	switch {
	case r.pauses > 0:
		return true
	case r.node == nil || !members.Majority(r.h.up):
		return false
	case members.Majority(r.remains):
		// Its leader must be another by now, and must have said so.
		return r.lead != nil || r.leader == 0
	case r.h.pair(r.desc):
		return slices.ContainsFunc(members, r.remains)
	}
	return joint(members) && slices.ContainsFunc(members, r.remains) || len(r.desc.Peers()) > 2 && r.hasSpare()
}
