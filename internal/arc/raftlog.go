package arc

import (
	"bytes"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/internal/wire"
)

// raftLog is a replica's Raft log and vote, in memory. The copy on disk is read
// only at a restart. Slices of entries are handed out, so none is ever overwritten.
type raftLog struct {
	term, vote, commit uint64
	base               wire.Point // the entry before the first
	entries            []*pb.Entry
	bytes              int
	// gap says that a replay found entries missing.
	gap bool
}

func entryBytes(entries ...*pb.Entry) (n int) {
	for _, e := range entries {
		n += len(e.GetData()) + 128
	}
	return n
}

func (l *raftLog) lastIndex() uint64 { return l.base.Index + uint64(len(l.entries)) }

// point returns the entry at an index from the base to the last.
func (l *raftLog) point(index uint64) wire.Point {
	if index == l.base.Index {
		return l.base
	}
	return wire.Point{Index: index, Term: l.entries[index-l.base.Index-1].GetTerm()}
}

func (l *raftLog) has(p wire.Point) bool {
	return l.base.Index <= p.Index && p.Index <= l.lastIndex() && l.point(p.Index) == p
}

// after returns the entries that follow an index.
func (l *raftLog) after(index uint64) []*pb.Entry { return l.entries[index-l.base.Index:] }

// rebase empties the log unless it has p.
func (l *raftLog) rebase(p wire.Point) {
	if !l.has(p) {
		l.base, l.entries, l.bytes = p, nil, 0
	}
}

// append adds entries after prev, in place of any that are there.
func (l *raftLog) append(prev uint64, entries []*pb.Entry) {
	if len(entries) == 0 || prev < l.base.Index || prev > l.lastIndex() {
		return
	}
	if prev < l.lastIndex() {
		l.bytes -= entryBytes(l.after(prev)...)
		l.entries = slices.Clip(l.entries[:prev-l.base.Index])
	}
	l.entries = append(l.entries, entries...)
	l.bytes += entryBytes(entries...)
}

// tail returns the index after which the entries up to end weigh at most limit.
func (l *raftLog) tail(end uint64, limit int) uint64 {
	for ; end > l.base.Index; end-- {
		if limit -= entryBytes(l.after(end - 1)[0]); limit < 0 {
			break
		}
	}
	return end
}

// compact drops the entries up to an index.
func (l *raftLog) compact(index uint64) {
	if index > l.base.Index {
		l.bytes -= entryBytes(l.entries[:index-l.base.Index]...)
		l.base, l.entries = l.point(index), slices.Clone(l.after(index))
	}
}

// detached returns the log with entries that pin no segment in memory.
func (l *raftLog) detached() raftLog {
	for _, e := range l.entries {
		e.Data = bytes.Clone(e.Data)
	}
	return *l
}

// storage shows a replica to the Raft library.
type storage struct{ *replica }

func (s storage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	hard := &pb.HardState{Term: new(s.log.term), Vote: new(s.log.vote), Commit: new(s.log.commit)}
	if s.blank() {
		return hard, &pb.ConfState{AutoLeave: new(false)}, nil // it may vote, but not stand
	}
	return hard, confState(s.desc.Members), nil
}

func (s storage) Entries(lo, hi, maxSize uint64) ([]*pb.Entry, error) {
	if lo <= s.log.base.Index {
		return nil, raft.ErrCompacted
	}
	if hi > s.log.lastIndex()+1 {
		return nil, raft.ErrUnavailable
	}
	entries := s.log.after(lo - 1)[:hi-lo]
	n, size := 0, uint64(0)
	for ; n < len(entries); n++ {
		if size += uint64(entryBytes(entries[n])); n > 0 && size > maxSize {
			break
		}
	}
	return entries[:n:n], nil
}

func (s storage) Term(index uint64) (uint64, error) {
	if index < s.log.base.Index {
		return 0, raft.ErrCompacted
	}
	if index > s.log.lastIndex() {
		return 0, raft.ErrUnavailable
	}
	return s.log.point(index).Term, nil
}

func (s storage) FirstIndex() (uint64, error) { return s.log.base.Index + 1, nil }

func (s storage) LastIndex() (uint64, error) { return s.log.lastIndex(), nil }

// Snapshot only makes Raft ask for one. Its pages travel outside Raft.
func (s storage) Snapshot() (*pb.Snapshot, error) {
	return &pb.Snapshot{Metadata: &pb.SnapshotMetadata{Index: new(s.applied.Index), Term: new(s.applied.Term)}}, nil
}
