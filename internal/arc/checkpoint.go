package arc

import (
	"math"
	"slices"
	"time"

	"github.com/kringle/kringle/proc"
)

// outgrowWithin is how long a checkpoint waits for large entries to be applied.
const outgrowWithin = time.Second

// checkpoint is the start of a segment of the shared log, and the wait until the
// older ones may go.
type checkpoint struct {
	// behind are the replicas that have yet to apply entries of the older segments.
	behind []*replica
	timer  proc.Timer
	// writes counts the syncs that it waits for.
	writes int
}

// beginCheckpoint starts a segment with each replica's term, vote and live entries,
// so that an idle arc pins no old segment. Those go once this and the state that it
// builds on are both synced.
//
// Copying large entries would take much of the disk's time. With patience, a replica
// that has any starts the segment at its last entry, and must first apply that.
func (j *journal) beginCheckpoint(patience bool) {
	h, c := j.h, &checkpoint{writes: 2}
	j.write(nil)
	h.disk.Rotate()
	j.buf.renew()
	for _, r := range h.replicas {
		l := &r.log
		from := l.tail(max(l.base.Index, min(r.applied.Index, l.lastIndex())), h.tailBytes()/8)
		if r.outgrows = 0; patience && r.node != nil && entryBytes(l.after(from)...) > h.config.Limits.SegmentBytes/256 {
			from, r.outgrows, c.behind = l.lastIndex(), l.lastIndex(), append(c.behind, r)
			j.buf.keep(l.entries)
		}
		rec := logRecord{r.logName(), l.term, l.vote, l.commit, new(l.point(from)), from, l.after(from)}
		rec.Code(&j.buf.Codec)
	}
	j.checkpoint, j.checkpointSize, j.written = c, j.buf.size(), 0
	j.write(func() { j.checkpointSynced(c) })
	if len(c.behind) == 0 {
		h.commit(func() { j.checkpointSynced(c) })
	} else {
		c.timer = h.env.After(outgrowWithin, func() { j.beginCheckpoint(false) })
	}
}

// rewrites notes that a replica's log changes after an index. If that undoes the
// entry at which it starts the segment, only another checkpoint frees the old ones.
func (r *replica) rewrites(prev uint64) {
	if prev < r.outgrows {
		r.outgrows = math.MaxUint64
	}
}

func (j *journal) tendCheckpoint() {
	c := j.checkpoint
	switch {
	case c == nil && j.written > max(j.h.config.Limits.SegmentBytes, 8*j.checkpointSize):
		j.beginCheckpoint(true)
	case c != nil && len(c.behind) > 0:
		c.behind = slices.DeleteFunc(c.behind, func(r *replica) bool { return r.closed || r.applied.Index >= r.outgrows })
		if len(c.behind) == 0 {
			c.timer.Stop()
			j.h.commit(func() { j.checkpointSynced(c) })
		}
	}
}

func (j *journal) checkpointSynced(c *checkpoint) {
	if c.writes--; c.writes == 0 {
		j.h.disk.Trim()
		j.checkpoint = nil
	}
}
