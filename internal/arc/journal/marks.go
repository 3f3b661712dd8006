package journal

import (
	"cmp"
	"slices"

	"github.com/kringle/kringle/internal/wire"
)

// maxRuns is the number of a peer's starts that its log remembers.
const maxRuns = 64

// runs holds the last mark of each run, oldest first. Every write ends with its mark, and
// every checkpoint repeats them all, so they are as safe as what they vouch for.
type runs []wire.Mark

func (r runs) last() wire.Mark {
	if len(r) == 0 {
		return wire.Mark{}
	}
	return r[len(r)-1]
}

func (r runs) index(run uint64) int {
	return slices.IndexFunc(r, func(m wire.Mark) bool { return m.Run == run })
}

// note takes in a mark from the disk.
func (r *runs) note(mark wire.Mark) {
	if i := r.index(mark.Run); i >= 0 {
		(*r)[i].Count = max((*r)[i].Count, mark.Count)
		return
	}
	*r = append(*r, mark)
	slices.SortStableFunc(*r, func(a, b wire.Mark) int { return cmp.Compare(a.Count, b.Count) })
}

func (r *runs) begin(run uint64) {
	*r = append(*r, wire.Mark{Run: run, Count: r.last().Count})
	*r = (*r)[max(0, len(*r)-maxRuns):]
}

// next returns the mark of a new write.
func (r runs) next() wire.Mark {
	r[len(r)-1].Count++
	return r.last()
}

// Mark returns the last write that is synced, and whether this run has made it.
func (j *Journal) Mark() (mark wire.Mark, current bool) {
	return j.synced, j.synced.Run == j.runs.last().Run
}

// HasWritten reports that a write is in this log's past, or is too old to tell.
func (j *Journal) HasWritten(mark wire.Mark) bool {
	if i := j.runs.index(mark.Run); i >= 0 {
		return mark.Count <= j.runs[i].Count
	}
	return len(j.runs) == maxRuns && mark.Count < j.runs[0].Count
}
