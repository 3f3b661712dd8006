package arc

import (
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
)

// stallAfter is how long a write may take before the peer falls silent, so that
// others take over its arcs.
const stallAfter = 3 * time.Second

// logName tells one replica's records in the shared log from all others.
type logName struct {
	arc        wire.Arc
	generation uint32
	id         uint64
}

func (r *replica) logName() logName { return logName{r.arc(), r.desc.Generation, r.id} }

// logRecord is one change to one replica's Raft log.
type logRecord struct {
	logName
	term, vote, commit uint64
	// base, if set, empties the log unless it has that entry.
	base    *wire.Point
	prev    uint64
	entries []*pb.Entry
}

func (l *logRecord) Code(c *codec.Codec) {
	l.arc.Code(c)
	codec.Uint(c, &l.generation)
	for _, n := range [...]*uint64{&l.id, &l.term, &l.vote, &l.commit, &l.prev} {
		codec.Uint(c, n)
	}
	codec.Optional(c, &l.base)
	wire.CodeEntries(c, l.prev, &l.entries)
}

// replayed is the logs that a run of records builds. It can only be read.
type replayed map[logName]*raftLog

func (logs replayed) Code(c *codec.Codec) {
	for len(c.Buf) > 0 {
		var rec logRecord
		rec.Code(c)
		l := logs[rec.logName]
		if l == nil {
			l = new(raftLog)
			logs[rec.logName] = l
		}
		l.term, l.vote, l.commit = rec.term, rec.vote, rec.commit
		// A checkpoint may have cut the log on disk shorter than the one in memory. Only
		// a record with all the entries after its base may lengthen it again.
		switch {
		case rec.base == nil:
		case rec.base.Index == rec.prev && (rec.prev > 0 || len(rec.entries) > 0):
			l.rebase(*rec.base)
			l.gap = false
		case rec.base.Index >= l.base.Index:
			l.rebase(*rec.base)
		}
		l.gap = l.gap || len(rec.entries) > 0 && rec.prev > l.lastIndex()
		l.append(rec.prev, rec.entries)
	}
}

func replay(payloads [][]byte) (replayed, error) {
	logs := replayed{}
	for _, p := range payloads {
		if err := codec.Decode(p, logs); err != nil {
			return nil, err
		}
	}
	return logs, nil
}

// journal writes the Raft logs of all replicas to the one shared log, and holds
// back what Raft may say only after a sync.
type journal struct {
	h       *Host
	buf     logBuffer
	replies []replies
	syncing []*logWrite // oldest first
	// written counts the bytes since the last checkpoint began.
	written, checkpointSize int
	checkpoint              *checkpoint // nil between two
	retained                int         // bytes of entries in memory, in all logs
}

type replies struct {
	r        *replica
	node     *raft.RawNode
	messages []*pb.Message
}

type logWrite struct {
	began   time.Duration
	synced  bool
	replies []replies
}

// save takes over one of Raft's requests to write.
func (j *journal) save(r *replica, m *pb.Message) {
	l := &r.log
	entries := m.GetEntries()
	// A commit index alone is not worth a sync. It rides with the next record.
	write := len(entries) > 0
	if m.Term != nil {
		write = write || m.GetTerm() != l.term || m.GetVote() != l.vote
		l.term, l.vote, l.commit = m.GetTerm(), m.GetVote(), m.GetCommit()
	}
	if write {
		rec := logRecord{logName: r.logName(), term: l.term, vote: l.vote, commit: l.commit, entries: entries}
		if len(entries) > 0 {
			rec.prev = entries[0].GetIndex() - 1
			r.rewrites(rec.prev)
		}
		if !r.based {
			rec.base, r.based = new(l.base), true
		}
		r.editLog(func() { l.append(rec.prev, entries) })
		rec.Code(&j.buf.Codec)
		r.unsynced = true
	}
	if !r.unsynced {
		r.respond(m.GetResponses())
	} else {
		r.awaited++
		j.replies = append(j.replies, replies{r, r.node, m.GetResponses()})
	}
}

func (r *replica) editLog(edit func()) {
	before := r.log.bytes
	edit()
	r.h.journal.retained += r.log.bytes - before
}

// flush hands the disk all that the replicas have saved, for one sync.
func (j *journal) flush() {
	j.write(nil)
	j.tendCheckpoint()
}

func (j *journal) write(done func()) {
	size := j.buf.size()
	if size == 0 && len(j.replies) == 0 && done == nil {
		return
	}
	w := &logWrite{began: j.h.env.Now(), synced: size == 0, replies: j.replies}
	j.syncing, j.replies = append(j.syncing, w), nil
	if done == nil {
		done = func() {}
	}
	if w.synced {
		j.release()
		done()
		return
	}
	j.written += size
	j.h.disk.Append(j.buf.take(), func() {
		w.synced = true
		j.release()
		done()
	})
}

// release lets Raft know of finished syncs. While Badger is behind it does not:
// nothing more is acknowledged or applied, which slows the writers down.
func (j *journal) release() {
	for len(j.syncing) > 0 && j.syncing[0].synced && !j.h.state.Behind() {
		w := j.syncing[0]
		j.syncing[0] = nil
		j.syncing = j.syncing[1:]
		j.h.releaseWriters()
		for _, rs := range w.replies {
			r := rs.r
			r.awaited--
			if r.unsynced = r.awaited > 0; r.node == rs.node {
				r.respond(rs.messages)
			}
		}
	}
}

func (j *journal) stalled() bool {
	return len(j.syncing) > 0 && j.h.env.Now()-j.syncing[0].began > stallAfter
}

const (
	// Above throttleBytes of retained entries, large writes wait for followers.
	throttleBytes = 24 << 20
	// Above retainBytes a follower that lags is left to catch up by a snapshot.
	retainBytes = 48 << 20
)

func (h *Host) tailBytes() int { return h.config.Limits.TailBytes / max(16, len(h.replicas)) }

// compactLog drops applied entries, but for a short tail and those that a live
// follower still needs.
func (r *replica) compactLog() {
	tail := r.h.tailBytes()
	if r.log.bytes <= 2*tail {
		return
	}
	index := r.log.tail(r.applied.Index, tail)
	if r.lead != nil && r.h.journal.retained < retainBytes {
		index = min(index, r.neededAfter())
	}
	r.editLog(func() { r.log.compact(index) })
}
