package journal

import (
	"math"
	"slices"
	"time"

	"github.com/kringle/kringle/proc"
)

// applyWithin is how long a checkpoint waits for large entries to be applied.
const applyWithin = time.Second

// checkpoint is the start of a segment of the shared log, and the wait until the older
// ones may go.
type checkpoint struct {
	// behind are the logs whose replicas have yet to apply entries of the older segments.
	behind []*Log
	timer  proc.Timer
	// unsynced counts the writes that it waits for: its own, and a commit of the state.
	unsynced int
}

// beginCheckpoint starts a segment with each replica's term, vote and live entries, so
// that an idle arc pins no old segment. Those go once this and the state that it builds
// on are both synced.
//
// Copying large entries would take much of the disk's time. With skipLarge, a log that
// has any starts the segment at its last entry, and its replica must first apply that.
func (j *Journal) beginCheckpoint(skipLarge bool) {
	j.write(nil)
	j.disk.Rotate()
	j.buf.renew()
	if j.checkpoint != nil && j.checkpoint.timer != nil {
		j.checkpoint.timer.Stop()
	}
	c := &checkpoint{unsynced: 2}
	for i := range j.runs {
		codeMark(&j.buf.Codec, &j.runs[i])
	}
	for _, l := range j.logs {
		applied := max(l.base.Index, min(l.replica.Applied(), l.lastIndex()))
		from := l.tail(applied, j.TailBytes()/8)
		l.mustApply = 0
		if skipLarge && l.replica.Running() && EntryBytes(l.After(from)...) > j.config.SegmentBytes/256 {
			from = l.lastIndex()
			l.mustApply = from
			c.behind = append(c.behind, l)
			j.buf.keep(l.entries)
		}
		rec := record{name: l.name, HardState: l.HardState, base: new(l.point(from)), prev: from, entries: l.After(from)}
		rec.Code(&j.buf.Codec)
	}
	j.checkpoint, j.checkpointSize, j.written = c, j.buf.size(), 0
	j.write(func() { j.checkpointSynced(c) })
	if len(c.behind) == 0 {
		j.host.Commit(func() { j.checkpointSynced(c) })
	} else {
		c.timer = j.env.After(applyWithin, func() { j.beginCheckpoint(false) })
	}
}

// rewrites notes that a log changes after an index. If that undoes the entry at which it
// starts the segment, only another checkpoint frees the old ones.
func (l *Log) rewrites(prev uint64) {
	if prev < l.mustApply {
		l.mustApply = math.MaxUint64
	}
}

func (j *Journal) tendCheckpoint() {
	c := j.checkpoint
	switch {
	case c == nil && j.written > max(j.config.SegmentBytes, 8*j.checkpointSize):
		j.beginCheckpoint(true)
	case c != nil && len(c.behind) > 0:
		c.behind = slices.DeleteFunc(c.behind, func(l *Log) bool { return l.journal == nil || l.replica.Applied() >= l.mustApply })
		if len(c.behind) == 0 {
			c.timer.Stop()
			j.host.Commit(func() { j.checkpointSynced(c) })
		}
	}
}

func (j *Journal) checkpointSynced(c *checkpoint) {
	c.unsynced--
	// Trim keeps only the newest segment, so an overtaken checkpoint must leave it to the next.
	if c.unsynced == 0 && j.checkpoint == c {
		j.disk.Trim()
		j.checkpoint = nil
	}
}
