package journal

import (
	"bytes"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/internal/wire"
)

// HardState is what Raft must not forget.
type HardState struct{ Term, Vote, Commit uint64 }

// Replica is the owner of a Log.
type Replica interface {
	Applied() uint64
	// Running reports that it goes on applying entries.
	Running() bool
}

// Log is one replica's Raft log and vote, in memory. The copy on disk is read only at a
// restart. Slices of entries are handed out, so none is ever overwritten.
type Log struct {
	HardState

	name    Name
	journal *Journal // nil during the replay, and after Close
	replica Replica

	base    wire.Point // the entry before the first
	entries []*pb.Entry
	bytes   int
	// gap says that the replay found entries missing.
	gap bool
	// baseRecorded says that the shared log knows where this run of Raft starts.
	baseRecorded bool
	// unsynced counts the replies that wait for a sync.
	unsynced int
	// mustApply is the index that the replica must apply before the old segments may go.
	mustApply uint64
}

// Log opens a replica's log: the one from the disk, or else one that ends at its applied entry.
func (j *Journal) Log(name Name, replica Replica, applied wire.Point) *Log {
	l := j.replayed[name]
	if l == nil {
		l = &Log{name: name, base: applied}
	}
	for _, e := range l.entries {
		e.Data = bytes.Clone(e.Data) // Or one entry would keep its whole segment in memory.
	}
	l.journal, l.replica = j, replica
	j.logs = append(j.logs, l)
	j.retained += l.bytes
	return l
}

// Close leaves the log out of later checkpoints. It can still be read.
func (l *Log) Close() {
	j := l.journal
	j.logs = slices.DeleteFunc(j.logs, func(other *Log) bool { return other == l })
	j.retained -= l.bytes
	l.journal = nil
}

// Continues reports that the log from the disk goes on from the applied index, with
// nothing missing. If not, the replica has forgotten what it may have acknowledged.
func (l *Log) Continues(applied uint64) bool { return l.base.Index <= applied && !l.gap }

// Restart readies the log for a new run of Raft, from an entry that is applied.
func (l *Log) Restart(applied wire.Point) {
	l.rebase(applied)
	// A snapshot or a split brings an entry whose term the log may not have seen.
	if l.Term < applied.Term {
		l.Term, l.Vote = applied.Term, 0
	}
	l.Commit = min(max(l.Commit, applied.Index), l.lastIndex())
	l.baseRecorded = false
}

// EntryBytes is about the memory that entries take.
func EntryBytes(entries ...*pb.Entry) (n int) {
	for _, e := range entries {
		n += len(e.GetData()) + 128
	}
	return n
}

func (l *Log) grow(bytes int) {
	l.bytes += bytes
	if l.journal != nil {
		l.journal.retained += bytes
	}
}

func (l *Log) lastIndex() uint64 { return l.base.Index + uint64(len(l.entries)) }

// Last returns the end of the log.
func (l *Log) Last() wire.Point { return l.point(l.lastIndex()) }

// point returns the entry at an index from the base to the last.
func (l *Log) point(index uint64) wire.Point {
	if index == l.base.Index {
		return l.base
	}
	return wire.Point{Index: index, Term: l.entries[index-l.base.Index-1].GetTerm()}
}

// Has reports whether the log has an entry, or starts right after it.
func (l *Log) Has(p wire.Point) bool {
	return l.base.Index <= p.Index && p.Index <= l.lastIndex() && l.point(p.Index) == p
}

// After returns the entries that follow an index which the log has.
func (l *Log) After(index uint64) []*pb.Entry { return l.entries[index-l.base.Index:] }

// rebase empties the log unless it has p.
func (l *Log) rebase(p wire.Point) {
	if !l.Has(p) {
		l.grow(-l.bytes)
		l.base, l.entries = p, nil
	}
}

// append adds entries after prev, in place of any that are there.
func (l *Log) append(prev uint64, entries []*pb.Entry) {
	if len(entries) == 0 || prev < l.base.Index || prev > l.lastIndex() {
		return
	}
	if prev < l.lastIndex() {
		l.grow(-EntryBytes(l.After(prev)...))
		l.entries = slices.Clip(l.entries[:prev-l.base.Index])
	}
	l.entries = append(l.entries, entries...)
	l.grow(EntryBytes(entries...))
}

// tail returns the index after which the entries up to end weigh at most limit.
func (l *Log) tail(end uint64, limit int) uint64 {
	for ; end > l.base.Index; end-- {
		limit -= EntryBytes(l.After(end - 1)[0])
		if limit < 0 {
			break
		}
	}
	return end
}

// Oversized reports that Compact may have work. A log grows to twice its tail first, so
// that this is seldom.
func (l *Log) Oversized() bool { return l.bytes > 2*l.journal.TailBytes() }

// Compact drops applied entries, but for a short tail and those after needed.
func (l *Log) Compact(needed uint64) {
	index := min(needed, l.tail(l.replica.Applied(), l.journal.TailBytes()))
	if index <= l.base.Index {
		return
	}
	l.grow(-EntryBytes(l.entries[:index-l.base.Index]...))
	l.base, l.entries = l.point(index), slices.Clone(l.After(index))
}
