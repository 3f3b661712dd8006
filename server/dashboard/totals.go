package dashboard

import (
	"time"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

// cumulative names the figures that count since a peer's start.
var cumulative = []string{"cache_hits", "cache_misses", "cache_bytes_saved"}

// counts are what a peer has counted in one run, or in several.
type counts struct {
	figures map[string]float64
	mirrors map[string]cache.MirrorStats
}

func newCounts() counts { return counts{map[string]float64{}, map[string]cache.MirrorStats{}} }

func (c counts) add(other counts) {
	for _, name := range cumulative {
		c.figures[name] += other.figures[name]
	}
	for name, figures := range other.mirrors {
		c.mirrors[name] = c.mirrors[name].Plus(figures)
	}
}

// totals keeps what peers had counted when they were last seen, so that the
// ring's sums do not fall when one dies or restarts.
type totals struct {
	ended counts
	runs  map[guid.ID]run
}

type run struct {
	started time.Time
	counts
}

func (t *totals) sum(peers []ring.Status, activity map[guid.ID]Activity) counts {
	if t.runs == nil {
		t.ended, t.runs = newCounts(), map[guid.ID]run{}
	}
	for _, s := range peers {
		r := t.runs[s.ID]
		if !r.started.Equal(s.Started) {
			t.ended.add(r.counts)
			r = run{started: s.Started}
		}
		r.figures = s.Figures
		if mirrors := activity[s.ID].Mirrors; mirrors != nil {
			r.mirrors = mirrors
		}
		t.runs[s.ID] = r
	}
	all := newCounts()
	all.add(t.ended)
	for _, r := range t.runs {
		all.add(r.counts)
	}
	return all
}
