// Package journal keeps the Raft logs of all of a peer's replicas in one shared log on
// disk, so that one sync serves them all. It holds back what Raft may say only after a
// sync, and trims the shared log behind checkpoints.
package journal

import (
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/store"
)

// stallAfter is how long a write may take before the disk counts as stalled.
const stallAfter = 3 * time.Second

// Disk is the part of a store.Disk that holds the shared log.
type Disk interface {
	Replay() [][]byte
	Append(parts []store.Part, done func())
	Rotate()
	Trim()
}

// Host is the peer that a Journal works for.
type Host interface {
	// Commit saves all applied state, and calls done once that is safe.
	Commit(done func())
	// Behind reports that commits are not keeping up. Call Release after each.
	Behind() bool
	// Synced is called after each sync, before the replies that waited for it.
	Synced()
}

// Config holds a Journal's sizes.
type Config struct {
	// SegmentBytes is how far the shared log grows before it is trimmed.
	SegmentBytes int
	// TailBytes is the memory for applied entries that a follower may still want.
	TailBytes int
}

// Journal is one peer's shared log.
type Journal struct {
	env    proc.Env
	disk   Disk
	host   Host
	config Config

	logs []*Log
	// replayed holds the logs from the disk that no replica has opened yet.
	replayed map[Name]*Log
	// retained counts the bytes of entries in memory, in all logs.
	retained int

	buf     buffer
	replies []reply
	syncing []*write // oldest first
	runs    runs
	synced  wire.Mark

	// written counts the bytes since the last checkpoint began.
	written, checkpointSize int
	checkpoint              *checkpoint // nil between two
}

// reply is something that a replica may say once its log is synced.
type reply struct {
	log  *Log
	send func()
}

type write struct {
	began   time.Duration
	done    bool
	replies []reply
}

// Open reads the shared log. Call Begin once every replica has opened its log.
func Open(env proc.Env, disk Disk, host Host, config Config) (*Journal, error) {
	j := &Journal{env: env, disk: disk, host: host, config: config}
	j.buf.init()
	past, err := replay(disk.Replay())
	if err != nil {
		return nil, err
	}
	j.replayed, j.runs, j.synced = past.logs, past.runs, past.runs.last()
	return j, nil
}

// Begin starts a new run of marks, and drops the logs that no replica has opened.
func (j *Journal) Begin() {
	j.replayed = nil
	j.runs.begin(j.env.Rand().Uint64() | 1)
	j.beginCheckpoint(false)
}

// Save takes over one of Raft's requests to write, and calls send once all that the log
// has been given is synced.
func (l *Log) Save(m *pb.Message, send func()) {
	j, entries := l.journal, m.GetEntries()
	// A commit index alone is not worth a sync. It rides with the next record.
	mustSync := len(entries) > 0
	if m.Term != nil {
		mustSync = mustSync || m.GetTerm() != l.Term || m.GetVote() != l.Vote
		l.HardState = HardState{m.GetTerm(), m.GetVote(), m.GetCommit()}
	}
	if mustSync {
		l.record(entries)
	}
	// Even with nothing to write, a reply may vouch for an earlier write that is under way.
	if !mustSync && l.unsynced == 0 {
		send()
		return
	}
	l.unsynced++
	j.replies = append(j.replies, reply{l, send})
}

func (l *Log) record(entries []*pb.Entry) {
	rec := record{name: l.name, HardState: l.HardState, entries: entries}
	if len(entries) > 0 {
		rec.prev = entries[0].GetIndex() - 1
		l.rewrites(rec.prev)
	}
	if !l.baseRecorded {
		rec.base, l.baseRecorded = new(l.base), true
	}
	l.append(rec.prev, entries)
	// A replica that has voted for itself and still gets entries almost always leads.
	l.journal.buf.served = l.Vote == l.name.ID
	rec.Code(&l.journal.buf.Codec)
}

// Flush hands the disk all that the replicas have saved, for one sync.
func (j *Journal) Flush() {
	j.write(nil)
	j.tendCheckpoint()
}

// write calls done, if any, once the bytes that have gathered are synced.
func (j *Journal) write(done func()) {
	if j.buf.size() == 0 && len(j.replies) == 0 {
		return
	}
	w := &write{began: j.env.Now(), replies: j.replies}
	j.syncing = append(j.syncing, w)
	j.replies = nil
	if j.buf.size() == 0 {
		w.done = true
		j.Release()
		return
	}
	mark := j.runs.next()
	codeMark(&j.buf.Codec, &mark)
	j.written += j.buf.size()
	j.disk.Append(j.buf.take(), func() {
		w.done, j.synced = true, mark
		j.Release()
		if done != nil {
			done()
		}
	})
}

// Release sends the replies whose writes are synced. While commits are behind it does
// not: nothing more is acknowledged or applied, which slows the writers down.
func (j *Journal) Release() {
	for len(j.syncing) > 0 && j.syncing[0].done && !j.host.Behind() {
		w := j.syncing[0]
		j.syncing[0] = nil
		j.syncing = j.syncing[1:]
		j.host.Synced()
		for _, r := range w.replies {
			r.log.unsynced--
			r.send()
		}
	}
}

// Syncing reports that a write is under way.
func (j *Journal) Syncing() bool { return len(j.syncing) > 0 }

// Stalled reports that a write is taking so long that others should take over.
func (j *Journal) Stalled() bool {
	return j.Syncing() && j.env.Now()-j.syncing[0].began > stallAfter
}

// Retained counts the bytes of entries in memory.
func (j *Journal) Retained() int { return j.retained }

// TailBytes is each log's share of Config.TailBytes.
func (j *Journal) TailBytes() int { return j.config.TailBytes / max(16, len(j.logs)) }

// Claim returns an entry that is about to be applied, with its place if that is known.
func (j *Journal) Claim(e *pb.Entry) store.Part { return j.buf.claim(e.GetData()) }
