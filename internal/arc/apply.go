package arc

import (
	"errors"
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// decodeEntry reads all of an entry, or fails. Raft's own entries, as the one with which
// a leader opens its term, are empty.
func decodeEntry(e *pb.Entry) (wire.Entry, error) { return decodeEntryInto(nil, e) }

// decodeEntryInto takes room for the commands.
func decodeEntryInto(room []wire.Command, e *pb.Entry) (entry wire.Entry, err error) {
	entry.Batch.Commands = room
	data := e.GetData()
	changesMembers := e.GetType() == pb.EntryConfChangeV2
	if changesMembers {
		var change pb.ConfChangeV2
		err = proto.Unmarshal(data, &change)
		data = change.GetContext()
	}
	switch {
	case err != nil || len(data) == 0:
	case data[0] <= format2Scrub:
		err = codec.Decode(data, format2Entry{&entry})
	default:
		err = codec.DecodeExact(data, &entry)
	}
	// Raft allows one change of members at a time, but only if it knows of them all.
	if err != nil || changesMembers != (entry.Members != nil) {
		return wire.Entry{}, fmt.Errorf("entry %d cannot be read: %w", e.GetIndex(), machine.ErrUnsupported)
	}
	return entry, nil
}

// apply makes committed entries take effect, until one of them ends the replica.
func (r *replica) apply(entries []*pb.Entry) {
	for _, e := range entries {
		entry, err := decodeEntryInto(r.h.commands.take(), e)
		if err == nil {
			err = r.applyEntry(e, &entry)
		}
		r.h.commands.give(entry.Batch.Commands)
		// The others may have applied this entry, so going on without it would fork the arc.
		switch {
		case valueDamaged(err):
			r.retire(err)
			return
		case err != nil:
			r.halt(err)
			return
		case r.closed:
			return
		}
	}
	if r.lead != nil {
		r.lead.publish()
		r.lead.wakeWaiters()
	}
	// Only now, or those who wait for news would have to read it from the disk.
	r.machine.TrimHistory(r.h.journal.TailBytes())
}

// spare is room for one entry's commands, which are too large to allocate each time.
type spare []wire.Command

func (s *spare) take() (room []wire.Command) {
	room, *s = *s, nil
	return room
}

func (s *spare) give(used []wire.Command) {
	const most = 1024
	if cap(used) <= most {
		clear(used)
		*s = used[:0]
	}
}

// valueDamaged reports damage that is this replica's alone. A damaged table is the whole
// store's, which deals with that itself.
func valueDamaged(err error) bool {
	return errors.Is(err, store.ErrDamaged) && !errors.Is(err, store.ErrDamagedTable)
}

func (r *replica) applyEntry(e *pb.Entry, entry *wire.Entry) error {
	if entry.Epoch != 0 && entry.Epoch != r.desc.Epoch.Index {
		entry = &wire.Entry{} // The arc has changed since this was proposed.
	}
	effects, err := r.applyBatch(e, entry.Batch)
	if err != nil {
		return err
	}
	if r.lead != nil {
		r.lead.applied(entry, effects)
	}
	switch {
	case entry.Members != nil:
		r.applyMembers(entry.Members)
	case entry.Split:
		r.applySplit()
	case entry.Scrub:
		r.beginScrub()
	}
	r.h.state.commitIfRipe()
	return nil
}

func (r *replica) applyBatch(e *pb.Entry, batch wire.Batch) (machine.Effects, error) {
	var changes *machine.Changes
	err := catchPanic(func() (err error) {
		changes, err = r.machine.Apply(&machine.Entry{
			Index: e.GetIndex(), Batch: batch, Logged: r.h.journal.Claim(e), OnlyCopy: len(r.desc.Members) == 1,
		})
		return err
	})
	if err != nil {
		return machine.Effects{}, err
	}
	r.applied = wire.Point{Index: e.GetIndex(), Term: e.GetTerm()}
	r.h.state.saveHeader(r)
	return changes.Commit(), nil
}

// applyUncommitted applies the log's writes to its end, for a copy that a recovery may
// use: any of them may have been acknowledged. The replica never votes again, and all of
// this is in one commit.
func (r *replica) applyUncommitted() {
	r.stop()
	if r.blank() || !r.log.Has(r.applied) {
		return // A snapshot has just overtaken the log, or none has come yet.
	}
	r.retired = true
	committed := r.machine.Header().Version
	// With more than two voters, the others may have committed other entries in the place of these.
	outvotable := len(r.desc.Peers()) > 2
	for _, e := range r.log.After(r.applied.Index) {
		entry, err := decodeEntry(e)
		if err != nil || entry.Split {
			break
		}
		outvotable = outvotable || len(entry.Members.Peers()) > 2
		// A level is taken even if its entry was void: the writes after it were checked against
		// the true one, and a recovered arc has no other member to hold it back.
		if _, err := r.applyBatch(e, entry.Batch); err != nil {
			break
		}
		if e.GetIndex() <= r.log.Commit {
			committed = r.machine.Header().Version
		}
	}
	if outvotable {
		r.machine.Renumber(committed, r.h.env.Rand().Uint32())
	}
}
