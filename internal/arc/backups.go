package arc

import (
	"slices"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
	"github.com/kringle/kringle/internal/wire"
)

// backups are copies that belong to no group, and are kept because their arc has too few
// others: that of a peer which has stopped in a ring of two, and records that have lost
// their header. They serve stale reads and recovery. Each is a retired replica without a
// log, and may overlap the replica that is being filled in its place.
type backups struct {
	h    *Host
	list []*replica
}

// backup is how one is stored.
type backup struct {
	savedHeader
	retries []byte
}

func (b *backup) Code(c *codec.Codec) { field.Code(c, b) }

func (b *backup) Fields(c *codec.Codec) {
	field.Group(c, 1, &b.savedHeader)
	field.Bytes(c, 2, &b.retries)
	c.Require(b.desc != nil)
}

func backupKey(r *replica) string {
	return arcKey(backupTag, r.arc(), uint32(r.machine.Region().Space))
}

// neededBeside reports that the voters of a descriptor would not outlast the loss of a
// disk, and that a copy on this one would.
func (bs *backups) neededBeside(d *wire.Descriptor) bool {
	h, voters := bs.h, d.Peers()
	return len(voters) < min(2, h.config.Replicas) && voters[0] != h.self && !h.departure.leaving
}

// keep makes a backup of a replica that is closed.
func (bs *backups) keep(r *replica) {
	for _, old := range slices.Clone(bs.list) {
		if r.arc().Overlaps(old.arc()) && r.arc().Bits <= old.arc().Bits {
			bs.discard(old, r.desc)
		}
	}
	bs.add(&backup{savedHeader{r.header, r.machine.Header()}, codec.Append(nil, r.machine.Retries())})
}

// keepOrphans makes a backup of records that have no header of their own. Its descriptor
// has epoch 0, so that any real one outranks it, and leaves this peer only in a survey.
func (bs *backups) keepOrphans(a wire.Arc, m machine.Header) {
	desc := &wire.Descriptor{Arc: a, Generation: wire.GenerationOf(m.Version), Members: wire.Members{{ID: 1, Peer: bs.h.self}}}
	bs.add(&backup{savedHeader: savedHeader{header{desc: desc, applied: wire.Point{Index: 1}}, m}})
}

func (bs *backups) add(b *backup) {
	b.retired = true
	bs.h.state.save(backupKey(bs.restore(b)), b)
}

func (bs *backups) restore(b *backup) *replica {
	h := bs.h
	r := &replica{h: h, header: b.header, members: b.desc.Members, machine: machine.New(&h.machines, b.desc.Arc, b.machine)}
	// Without them, only a write that is retried across a recovery can be made twice.
	_ = codec.Decode(b.retries, r.machine.Retries())
	bs.list = append(bs.list, r)
	return r
}

// covering returns the freshest backup that has all of an arc, or nil.
func (bs *backups) covering(a wire.Arc) (best *replica) {
	for _, b := range bs.list {
		if b.arc().Overlaps(a) && b.arc().Bits <= a.Bits && (best == nil || compareFreshness(b.report(), best.report()) > 0) {
			best = b
		}
	}
	return best
}

// take ends a backup, but not its records.
func (bs *backups) take(b *replica) {
	b.closed = true
	bs.list = slices.DeleteFunc(bs.list, func(other *replica) bool { return other == b })
	bs.h.state.remove(backupKey(b))
}

func (bs *backups) discard(b *replica, successor *wire.Descriptor) {
	bs.take(b)
	bs.h.trash.add(b.machine.Region(), successor.Generation > b.desc.Generation)
}

// round discards the backups that are no longer needed.
func (bs *backups) round() {
	for _, b := range slices.Clone(bs.list) {
		if successor := bs.successor(b); successor != nil {
			bs.discard(b, successor)
		}
	}
}

// successor returns the newest descriptor in a backup's arc, if all of the arc has gone
// on without it, on enough disks or in a new generation. Otherwise it returns nil.
func (bs *backups) successor(b *replica) (newest *wire.Descriptor) {
	h := bs.h
	ofEarlierLife := func(m wire.Member) bool { return m.Peer == h.self && m.Life != h.life }
	for position := b.arc().First(); ; {
		route := h.directory.Lookup(position)
		// Records without a header take the highest generation among them, and may be of
		// several arcs. Only one of those need have reached it.
		if route == nil || b.id != 0 && !goneOnWithout(route.Descriptor, b) {
			h.directory.Search(position)
			return nil
		}
		d := route.Descriptor
		needed := bs.neededBeside(d) || d.Members.Joint() || slices.ContainsFunc(d.Members, ofEarlierLife)
		if needed && d.Generation <= b.desc.Generation {
			h.directory.Search(position)
			return nil
		}
		if newest == nil || d.Newer(newest) {
			newest = d
		}
		if d.Arc.Last() >= b.arc().Last() {
			break
		}
		position = d.Arc.Last() + 1
	}
	if !goneOnWithout(newest, b) {
		h.directory.Search(b.arc().First() | h.env.Rand().Uint64()>>b.arc().Bits)
		return nil
	}
	return newest
}

// goneOnWithout reports that a descriptor is later than a backup, or is the one that removed it.
func goneOnWithout(d *wire.Descriptor, b *replica) bool {
	_, named := d.Members.Get(b.id)
	return d.Newer(b.desc) || !b.desc.Newer(d) && !named
}
