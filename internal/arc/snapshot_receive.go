package arc

import (
	"time"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
)

const (
	maxReceiving = 8
	// abandonAfter is longer than a sender goes on repeating a page.
	abandonAfter = pageTimeout << pageTries
)

// incoming is a snapshot that is being written to a space of its own. Until it is whole
// that space is listed as trash, so a crash leaves nothing of it.
type incoming struct {
	r        *replica
	sender   wire.Member
	transfer uint64
	nextPage uint32
	heardAt  time.Duration
	// size is the room that all of it will take.
	size    int64
	restore *machine.Restore
	staging *trash

	// current is the page that is being stored, of which pairs are left. waiting is the next.
	current, waiting *wire.SnapshotPage
	pairs            []wire.Pair
	// queued says that it is in the stager's queue.
	queued bool
}

// promisedRoom is what the snapshots under way have yet to write.
func (list replicaList) promisedRoom() (bytes int64) {
	for _, r := range list {
		if in := r.incoming; in != nil {
			bytes += max(0, in.size-in.restore.Size().Room())
		}
	}
	return bytes
}

func (r *replica) abandonSnapshot() {
	if r.incoming != nil {
		r.incoming.staging.inUse = false
		r.incoming = nil
	}
}

func (r *replica) receivePage(sender wire.Member, m *wire.SnapshotPage) {
	if m.Page == 0 && (r.incoming == nil || r.incoming.transfer != m.Transfer) {
		r.beginReceiving(m)
	}
	switch in := r.incoming; {
	case in == nil || in.transfer != m.Transfer || m.Page > in.nextPage:
		r.refusePage(sender, m)
	case m.Page < in.nextPage:
		r.acknowledgePage(sender, m)
	default:
		in.waiting, in.sender, in.heardAt = m, sender, r.h.env.Now()
		r.h.pace.stager.add(in)
	}
}

func (r *replica) acknowledgePage(sender wire.Member, m *wire.SnapshotPage) {
	r.send(sender, &wire.SnapshotAck{Transfer: m.Transfer, Page: m.Page})
}

func (r *replica) refusePage(sender wire.Member, m *wire.SnapshotPage) {
	r.h.health.Tell(sender.Peer) // The reason may be room, of which the leader's news is old.
	r.send(sender, &wire.SnapshotAck{Transfer: m.Transfer, Page: m.Page, Refused: true})
}

// beginReceiving makes a place for a snapshot, if the peer can take it.
func (r *replica) beginReceiving(first *wire.SnapshotPage) {
	h := r.h
	r.abandonSnapshot()
	room := placement.RoomFor(h.health.Vitals(h.self), first.Size, h.config.Limits.ArcBytes)
	if room == placement.NoRoom || room == placement.Scarce && !first.Needed || h.trash.inUse() >= maxReceiving {
		return
	}
	region := machine.Region{Space: h.state.newSpace(), Arc: r.arc()}
	staging := h.trash.add(region, false)
	staging.inUse = true
	r.incoming = &incoming{r: r, transfer: first.Transfer, size: first.Size, restore: machine.NewRestore(&h.machines, region), staging: staging}
}

// install switches to the new space, unless the replica has passed the snapshot
// meanwhile. The caller's commit does the same on disk, all at once.
func (r *replica) install(data []byte) (installed bool, err error) {
	h, in := r.h, r.incoming
	var s snapshotState
	if err := codec.Decode(data, &s); err != nil {
		return false, err
	}
	// A snapshot of any other arc could overlap another replica here.
	_, member := s.desc.Members.Get(r.id)
	if !member || s.desc.Arc != r.arc() || s.desc.Generation != r.desc.Generation {
		return false, codec.ErrMalformed
	}
	if s.applied.Index <= r.applied.Index {
		r.abandonSnapshot()
		return false, nil
	}
	next, err := in.restore.Finish(s.machine)
	if err != nil {
		return false, err
	}
	if !r.blank() {
		h.trash.add(r.machine.Region(), false)
	}
	h.trash.remove(in.staging)
	r.desc, r.applied, r.machine = s.desc, s.applied, next
	r.members = h.newestMembers(r.desc)
	r.incoming, r.scrub = nil, nil
	return true, nil
}
