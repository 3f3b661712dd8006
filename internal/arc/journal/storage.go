package journal

import (
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// Storage is a Log as the part of raft.Storage that reads entries.
type Storage struct{ Log *Log }

// Entries implements raft.Storage.
func (s Storage) Entries(lo, hi, maxSize uint64) ([]*pb.Entry, error) {
	if lo <= s.Log.base.Index {
		return nil, raft.ErrCompacted
	}
	if hi > s.Log.lastIndex()+1 {
		return nil, raft.ErrUnavailable
	}
	entries := s.Log.After(lo - 1)[:hi-lo]
	n := 0
	for size := uint64(0); n < len(entries); n++ {
		size += uint64(EntryBytes(entries[n]))
		if n > 0 && size > maxSize {
			break
		}
	}
	return entries[:n:n], nil
}

// Term implements raft.Storage.
func (s Storage) Term(index uint64) (uint64, error) {
	if index < s.Log.base.Index {
		return 0, raft.ErrCompacted
	}
	if index > s.Log.lastIndex() {
		return 0, raft.ErrUnavailable
	}
	return s.Log.point(index).Term, nil
}

// FirstIndex implements raft.Storage.
func (s Storage) FirstIndex() (uint64, error) { return s.Log.base.Index + 1, nil }

// LastIndex implements raft.Storage.
func (s Storage) LastIndex() (uint64, error) { return s.Log.lastIndex(), nil }
