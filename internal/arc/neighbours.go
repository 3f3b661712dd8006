package arc

import (
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/client"
	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/wire"
)

// Each neighbouring package sees the host through one of the narrow types here.

type clientHost struct{ h *Host }

func (c clientHost) Replica(position uint64) client.Replica {
	local := client.Replica{Readable: c.h.readable(position) != nil}
	if r := c.h.replicas.holder(position); r != nil {
		local.Descriptor, local.Applied, local.Leads = r.desc, r.applied.Index, r.lead != nil
	}
	return local
}

func (c clientHost) Serve(m *wire.Request, position uint64) {
	c.h.server.serve(&request{Request: m, from: c.h.self, position: position}, wire.OK)
}

func (c clientHost) AwaitLeader(position uint64) {
	if r := c.h.replicas.holder(position); r != nil {
		r.election.awaitLeader()
	}
}

func (c clientHost) RTT(peer guid.ID) time.Duration { return c.h.ring.RTT(peer) }

func (c clientHost) Learn(d *wire.Descriptor) { c.h.learn(d) }

type healthOwner struct{ h *Host }

func (o healthOwner) Vitals() wire.Vitals {
	h := o.h
	if h.disk == nil {
		return wire.Vitals{}
	}
	v := wire.Vitals{
		Life: h.life, Level: h.config.Level, Full: h.disk.Full(),
		Stopping: h.departure.stopping, Leaving: h.departure.leaving,
		Zone: h.config.Zone, Replicas: uint8(h.config.Replicas),
	}
	// Room that is promised to snapshots is taken, or each leader would count on all of it.
	limit := h.config.Limits.ArcBytes
	if room := h.disk.Room() - h.replicas.promisedRoom(); room < placement.AmpleFor(limit, limit) {
		v.Room = max(1, room)
	}
	return v
}

func (o healthOwner) VitalsChanged() { o.h.reviewPlacements() }

// PeerChanged wakes the arcs that the peer is a member of.
func (o healthOwner) PeerChanged(id guid.ID, down bool) {
	o.h.reviewPlacements()
	for r := range o.h.replicas.all() {
		for m := range r.others() {
			switch {
			case m.Peer != id:
			case r.lead != nil:
				r.lead.heartbeatSoon()
			case down && m.ID == r.leader:
				r.election.forgetLeader()
			case !down && r.leader == 0 && r.election.waiting:
				r.election.seekLeader()
			}
		}
	}
	if down {
		o.h.client.PeerDown(id)
	}
}

type journalHost struct{ h *Host }

func (j journalHost) Commit(done func()) { j.h.state.commit(done) }

func (j journalHost) Behind() bool { return j.h.state.Behind() }

func (j journalHost) Synced() {
	j.h.witness.Report()
	j.h.pace.releaseWriters()
}

type witnessOwner struct{ h *Host }

func (w witnessOwner) Synced() (uint64, wire.Mark, bool) {
	mark, current := w.h.journal.Mark()
	return w.h.life, mark, current
}

func (w witnessOwner) HasWritten(mark wire.Mark) bool { return w.h.journal.HasWritten(mark) }

func (w witnessOwner) RolledBack(by guid.ID) { w.h.rolledBack(by) }

func (w witnessOwner) Fellows() []guid.ID { return w.h.replicas.fellows() }

func (w witnessOwner) SaveSoon() { w.h.state.commitSoon() }
