package trial

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// verdict is a Report being written.
type verdict struct {
	*Report
	plan    *Plan
	records []Record

	crashed, live []guid.ID
	loyal         []guid.ID // live, and no traitor
	carried       int
	// faulty says that processes crashed, or messages were lost or late.
	faulty bool
}

// Judge reports on a run. Records are in the order of the plan's members. If the
// run was cut short, cut says why.
func Judge(plan *Plan, records []Record, cut string) *Report {
	v := &verdict{plan: plan, records: records, Report: &Report{
		Algorithm: plan.About.Name, OK: true, Live: plan.Live, Seed: plan.Seed, Delay: plan.Delay,
		Nodes: plan.n(), Topology: plan.Topology, Edges: plan.Graph.Edges, Synchronizer: plan.Synchronizer,
		Messages: map[string]int{}, Costs: []Cost{},
	}}
	for _, r := range records {
		v.add(r)
	}
	v.loyal = without(v.live, plan.traitors...)
	v.faulty = len(v.crashed) > 0 || plan.Loss+plan.Late > 0 || cut != ""
	if cut != "" {
		v.check("the run ends", false, "%s", cut)
	}
	if len(plan.traitors) > 0 {
		v.note("traitors: %s (%s)", coord.Names(plan.traitors), plan.Lie)
	}
	if len(v.live) == 0 {
		v.check("some process lives", false, "all have crashed")
		return v.Report
	}
	if plan.About.synchronous != nil {
		v.judgeSynchronizer()
	}
	plan.About.judge(v)
	if !v.OK && v.faulty {
		v.Costs = v.Costs[:0] // the bounds are for runs that succeed
	}
	if !v.OK && len(v.crashed) > 0 && !plan.About.BearsCrashes {
		v.note("%s does not bear crashes, and %s crashed", v.Algorithm, coord.Names(v.crashed))
	}
	if plan.Trace {
		v.trace()
	}
	return v.Report
}

func (v *verdict) add(r Record) {
	for kind, count := range r.Sent {
		v.Messages[kind] += count
		v.Total += count
	}
	v.carried += r.Carried
	v.Rounds, v.Time = max(v.Rounds, r.Chain), max(v.Time, v.inDelays(r.Last))
	process := Process{ID: r.ID, Name: coord.Name(r.ID), Crashed: r.Crashed, Traitor: v.plan.traitor(r.ID)}
	for _, o := range r.Outcomes {
		if !bookkeeping(o.Outcome) {
			process.Outcome = o.Outcome
		}
	}
	v.Processes = append(v.Processes, process)
	if !r.Crashed {
		v.live = append(v.live, r.ID)
		return
	}
	v.crashed, v.Crashed = append(v.crashed, r.ID), append(v.Crashed, v.plan.label(r.ID))
	if r.Vanished {
		v.note("%s stopped answering: it counts as crashed, and its messages are not counted", process.Name)
	}
	if r.Failure != "" {
		v.check("no process fails", false, "%s did: %s", process.Name, r.Failure)
	}
}

// label names a process for scripts: by its number, or by its whole GUID.
func (p *Plan) label(id guid.ID) string {
	if p.Live {
		return id.String()
	}
	return coord.Name(id)
}

func (v *verdict) inDelays(d time.Duration) float64 {
	return math.Round(100*float64(d)/float64(v.plan.Delay)) / 100
}

func roundUp(x float64) float64 { return math.Ceil(100*x) / 100 }

// check records whether a property held, and if not, how it failed.
func (v *verdict) check(property string, held bool, how string, args ...any) bool {
	c := Check{Property: property, OK: held}
	if !held {
		v.OK, c.How = false, fmt.Sprintf(how, args...)
	}
	v.Checks = append(v.Checks, c)
	return held
}

func (v *verdict) note(format string, args ...any) {
	v.Notes = append(v.Notes, fmt.Sprintf(format, args...))
}

func (v *verdict) cost(c Cost) {
	c.Met = c.Measured == c.Bound || !c.Exact && c.Measured < c.Bound
	v.Costs = append(v.Costs, c)
}

func (v *verdict) atMost(what string, measured, bound int, formula string) {
	v.cost(Cost{What: what, Measured: float64(measured), Bound: float64(bound), Formula: formula})
}

// exactly records a cost that is exact in a run without faults.
func (v *verdict) exactly(what string, measured, bound int, formula string) {
	v.cost(Cost{What: what, Measured: float64(measured), Bound: float64(bound), Formula: formula, Exact: !v.faulty})
}

type event struct {
	Reached
	by guid.ID
}

// outcomes returns all processes' outcomes of a kind, in the order of time.
func (v *verdict) outcomes(kind string) (events []event) {
	for _, r := range v.records {
		for _, o := range r.Outcomes {
			if o.Kind == kind {
				events = append(events, event{o, r.ID})
			}
		}
	}
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.At, b.At) })
	return events
}

func (v *verdict) record(id guid.ID) *Record { return &v.records[v.plan.Graph.Index(id)] }

func (v *verdict) last(id guid.ID, kind string) (Reached, bool) {
	for _, o := range slices.Backward(v.record(id).Outcomes) {
		if o.Kind == kind {
			return o, true
		}
	}
	return Reached{}, false
}

// choices groups processes by their last outcome of some kind.
type choices struct {
	by      map[string][]guid.ID
	order   []string
	none    []guid.ID
	example coord.Outcome
}

func (v *verdict) choices(kind string, among []guid.ID, word func(coord.Outcome) string) choices {
	c := choices{by: map[string][]guid.ID{}}
	for _, id := range among {
		o, ok := v.last(id, kind)
		if !ok {
			c.none = append(c.none, id)
			continue
		}
		w := word(o.Outcome)
		if c.by[w] == nil {
			c.order = append(c.order, w)
		}
		c.by[w], c.example = append(c.by[w], id), o.Outcome
	}
	return c
}

func (c choices) String() string {
	var parts []string
	for _, w := range c.order[:min(len(c.order), 8)] {
		parts = append(parts, coord.Names(c.by[w])+" chose "+w)
	}
	return strings.Join(parts, "; ")
}
