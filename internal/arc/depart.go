package arc

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
)

// leaveTimeout is how long an arc may lack the peers for a hand-over before leaving fails.
const leaveTimeout = 3 * time.Second

// departure is this peer's stop or leave.
type departure struct {
	h                 *Host
	stopping, leaving bool
	// These are called when the peer may go.
	stopped []func()
	left    func(error)
	// possibleAt is when leaving last looked possible.
	possibleAt time.Duration
	farewells  []*farewell
}

// Stop hands over the leaderships, and sees to it that every arc that can keeps a
// majority without this peer. Then it calls done.
func (h *Host) Stop(done func()) {
	d := &h.departure
	d.stopping = true
	d.stopped = append(d.stopped, done)
	d.begin()
}

// Leave has every replica moved to other peers, for good. Then it calls done.
func (h *Host) Leave(done func(error)) {
	d := &h.departure
	if d.leaving {
		h.env.After(0, func() { done(errors.New("this peer is already leaving")) })
		return
	}
	d.leaving, d.left, d.possibleAt = true, done, h.env.Now()
	d.begin()
}

func (d *departure) begun() bool { return d.stopping || d.leaving }

// begin tells the leaders, whose placement does the rest.
func (d *departure) begin() {
	h := d.h
	if h.disk != nil {
		h.health.Announce()
	}
	for _, id := range h.replicas.fellows() {
		h.health.Probe(id)
	}
	for _, r := range h.replicas {
		r.audit()
	}
	h.reviewPlacements()
	h.ticker.Wake()
}

func (d *departure) tick() {
	if len(d.stopped) == 0 && d.left == nil {
		return
	}
	if d.h.ticker.Now()%timing.Heartbeat == 0 {
		d.sayFarewells()
	}
	if len(d.stopped) > 0 && d.mayStop() {
		for _, done := range d.stopped {
			d.saveThen(done)
		}
		d.stopped = nil
	}
	if d.left != nil {
		d.checkLeave()
	}
	d.h.ticker.Wake()
}

func (d *departure) saveThen(done func()) {
	if d.h.disk == nil {
		done()
	} else {
		d.h.state.commit(done)
	}
}

func (d *departure) mayStop() bool {
	confirmable := func(f *farewell) bool { return f.proof.Members.Majority(d.h.health.Up) }
	return !slices.ContainsFunc(d.h.replicas, d.worthWaitingFor) && !slices.ContainsFunc(d.farewells, confirmable)
}

// worthWaitingFor reports that an arc would do better if this peer did not stop yet.
func (d *departure) worthWaitingFor(r *replica) bool {
	members := r.desc.Members
	anotherStays := slices.ContainsFunc(members, d.stays)
	switch {
	case r.pauses > 0:
		return true
	case r.node == nil || !members.Majority(d.h.health.Up):
		return false
	case members.Majority(d.stays):
		// Its leader must be another by now, and must have said so.
		return r.lead != nil || r.leader == 0
	case d.h.pair(r.desc):
		return anotherStays
	}
	return members.Joint() && anotherStays || len(r.desc.Peers()) > 2 && r.hasSuccessor()
}

// stays reports that a member is up and means to stay so, which this peer does not.
func (d *departure) stays(m wire.Member) bool {
	return d.h.health.Up(m) && !d.h.health.Vitals(m.Peer).Departing()
}

// hasSuccessor reports that some peer could become a new voter.
func (r *replica) hasSuccessor() bool {
	voters := r.desc.Peers()
	return slices.ContainsFunc(r.candidates(), func(p placement.Peer) bool {
		return p.Room != placement.NoRoom && !slices.Contains(voters, p.ID)
	})
}

func (d *departure) checkLeave() {
	h, done := d.h, d.left
	voting := slices.DeleteFunc(slices.Clone(h.replicas), func(r *replica) bool { return r.retired })
	if len(voting) == 0 && len(d.farewells) == 0 {
		d.left = nil
		d.saveThen(func() { done(nil) })
		return
	}
	stuck := slices.IndexFunc(voting, func(r *replica) bool { return !d.canHandOver(r) })
	if stuck < 0 {
		d.possibleAt = h.env.Now()
	}
	if h.env.Now()-d.possibleAt <= leaveTimeout {
		return
	}
	d.leaving, d.left = false, nil
	h.health.Announce()
	r := voting[stuck]
	if missing := h.health.Missing(r.desc); len(missing) > 0 {
		done(fmt.Errorf("arc %v cannot be handed over while peers %v are down: start them, then leave again", r.arc(), missing))
	} else {
		done(errors.New("no other peer can take this one's keys: add a peer first, or export the keys and stop this one"))
	}
}

func (d *departure) canHandOver(r *replica) bool {
	up := d.h.health.Up
	rest := slices.DeleteFunc(slices.Clone(r.desc.Members), func(m wire.Member) bool { return m.ID == r.id })
	restSuffice := rest.Majority(up) && slices.ContainsFunc(rest, d.stays)
	return r.desc.Members.Majority(up) && (restSuffice || r.hasSuccessor())
}
