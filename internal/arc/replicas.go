package arc

import (
	"iter"
	"slices"
	"sort"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/journal"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/wire"
)

// replicaList is a peer's replicas in ring order. They never overlap.
type replicaList []*replica

// index returns the place of the first replica that ends at or after a position.
func (list replicaList) index(position uint64) int {
	return sort.Search(len(list), func(i int) bool { return list[i].arc().Last() >= position })
}

// holder returns the replica whose arc contains a position, or nil.
func (list replicaList) holder(position uint64) *replica {
	if i := list.index(position); i < len(list) && list[i].arc().Contains(position) {
		return list[i]
	}
	return nil
}

// exactly returns the replica of the very group that an envelope names, or nil.
func (list replicaList) exactly(e *wire.Envelope) *replica {
	if r := list.holder(e.Arc.First()); r != nil && r.arc() == e.Arc && r.desc.Generation == e.Generation {
		return r
	}
	return nil
}

func (list replicaList) overlapping(a wire.Arc) []*replica {
	var found []*replica
	for _, r := range list[list.index(a.First()):] {
		if !r.arc().Overlaps(a) {
			break
		}
		found = append(found, r)
	}
	return found
}

// all yields the replicas, which the caller may add to or take from meanwhile.
func (list replicaList) all() iter.Seq[*replica] {
	return func(yield func(*replica) bool) {
		for _, r := range slices.Clone(list) {
			if !r.closed && !yield(r) {
				return
			}
		}
	}
}

func (list replicaList) leaders() iter.Seq[*leader] {
	return func(yield func(*leader) bool) {
		for _, r := range list {
			if r.lead != nil && !yield(r.lead) {
				return
			}
		}
	}
}

// fellows returns the other peers that are members of any of the arcs.
func (list replicaList) fellows() []guid.ID {
	var peers []guid.ID
	for _, r := range list {
		for m := range r.others() {
			if m.Peer != r.h.self && !slices.Contains(peers, m.Peer) {
				peers = append(peers, m.Peer)
			}
		}
	}
	return peers
}

// add makes a replica that is not yet running.
func (h *Host) add(hd header, m *machine.Machine) *replica {
	r := &replica{h: h, header: hd, machine: m, members: hd.desc.Members}
	r.election.r = r
	r.log = h.journal.Log(journal.Name{Arc: r.arc(), Generation: hd.desc.Generation, ID: hd.id}, r, hd.applied)
	h.replicas = slices.Insert(h.replicas, h.replicas.index(r.arc().First()), r)
	return r
}

// close forgets a replica, but not its records.
func (r *replica) close() {
	h := r.h
	r.stop()
	r.closed = true
	r.abandonSnapshot()
	r.log.Close()
	h.replicas = slices.DeleteFunc(h.replicas, func(other *replica) bool { return other == r })
	h.state.remove(arcKey(headerTag, r.arc()))
	h.state.remove(arcKey(retriesTag, r.arc()))
}
