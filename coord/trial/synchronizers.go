package trial

import (
	"reflect"
	"slices"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/election"
	"github.com/kringle/kringle/coord/synchronizer"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/proc"
)

// The values of Spec.Synchronizer.
const (
	lockStep = "lock-step"
	abd      = "abd"
	alpha    = "alpha"
	beta     = "beta"
	gamma    = "gamma"
)

// synchronizers each run flood-max.
func synchronizers() []Algorithm {
	under := func(name, summary, cost string) Algorithm {
		a := floodMax()
		a.Name, a.synchronizer, a.Summary, a.Cost = "sync-"+name, name, summary, cost
		return a
	}
	return []Algorithm{
		under(abd, "synchronizer for bounded delays: ticks 2δ apart", "only the start messages"),
		under(alpha, "synchronizer: message, ack, then safe to each neighbour", "time 3, O(E) a tick"),
		under(beta, "synchronizer: safe up and next down a spanning tree", "time O(height), O(n) a tick"),
		under(gamma, "synchronizer: β inside clusters, α between them", "between α and β"),
	}
}

// process makes one process of the run.
func (p *Plan) process(place coord.Place) coord.Process {
	if p.About.synchronous == nil {
		return p.About.process(p, place)
	}
	job := synchronizer.Job{Place: place, Algorithm: p.About.synchronous(p, place), Ticks: p.ticks}
	switch p.Synchronizer {
	case abd:
		return &synchronizer.ABD{Job: job, Drift: p.Drift}
	case alpha:
		return synchronizer.NewAlpha(job)
	case beta:
		return synchronizer.NewBeta(job)
	case gamma:
		return synchronizer.NewGamma(job, p.clusters)
	}
	return &synchronizer.Clocked{Job: job}
}

// named is all the Env that a synchronous algorithm needs in lock-step.
type named struct {
	proc.Env
	id guid.ID
}

func (n named) Self() guid.ID { return n.id }

// lockStep returns a function that runs the next tick with no network, and the
// outcomes that the processes will have reported.
func (p *Plan) lockStep() (tick func() (sent int), outcomes [][]coord.Outcome) {
	outcomes = make([][]coord.Outcome, p.n())
	var processes []coord.Synchronous
	for i, id := range p.Graph.Members {
		report := func(o coord.Outcome) { outcomes[i] = append(outcomes[i], o) }
		processes = append(processes, p.About.synchronous(p, coord.Place{Env: named{id: id}, Graph: p.Graph, Report: report}))
	}
	ticks := 0
	return func() int {
		ticks++
		return synchronizer.LockStep(p.Graph, processes, ticks)
	}, outcomes
}

// ticksUntilSilent finds the length of a run that depends on the order of IDs.
func (p *Plan) ticksUntilSilent() (ticks int, err error) {
	for tick, _ := p.lockStep(); tick() > 0; {
		ticks++
	}
	return max(1, ticks), nil
}

func (v *verdict) judgeSynchronizer() {
	p := v.plan
	v.Ticks, v.Rounds = p.ticks, p.ticks
	stuck := v.choices(synchronizer.Finished, v.live, coord.Outcome.String).none
	v.check("every live process runs all ticks", len(stuck) == 0, "%s stalled, waiting for a process that is silent", coord.Names(stuck))
	if late := v.outcomes(synchronizer.Late); len(late) > 0 {
		v.check("the delay bound holds", false, "%s got a message of tick %d from %s after that tick had closed (%d such in all): δ = %v is too short",
			coord.Name(late[0].by), late[0].Round, coord.Name(late[0].ID), len(late), p.Delay)
	} else if p.Synchronizer == abd {
		v.check("the delay bound holds", true, "")
	}
	if p.Synchronizer == lockStep {
		return
	}
	if !p.About.own && len(v.Crashed) == 0 {
		v.sameAsLockStep()
	}
	if !v.faulty {
		v.overhead()
	}
}

func (v *verdict) sameAsLockStep() {
	tick, want := v.plan.lockStep()
	sent := 0
	for range v.Ticks {
		sent += tick()
	}
	var differ []guid.ID
	for i, r := range v.records {
		var got []coord.Outcome
		for _, o := range r.Outcomes {
			if !bookkeeping(o.Outcome) {
				got = append(got, o.Outcome)
			}
		}
		if !reflect.DeepEqual(got, want[i]) {
			differ = append(differ, r.ID)
		}
	}
	v.check("the result is that of a lock-step run", len(differ) == 0, "it differs at %s", coord.Names(differ))
	v.exactly("the algorithm's messages, M", v.carried, sent, "as in lock-step")
}

// bookkeeping reports whether an outcome is a synchronizer's own.
func bookkeeping(o coord.Outcome) bool {
	return slices.Contains([]string{synchronizer.Finished, synchronizer.Late, synchronizer.Rooted}, o.Kind)
}

// overhead shows messages = M + ticks × overhead, and time = ticks × time per tick.
func (v *verdict) overhead() {
	p, n, e, m, ticks := v.plan, v.Nodes, v.plan.Graph.Edges, v.carried, v.Ticks
	var perTick, setUp, acks int
	var timePerTick, timeToSetUp float64
	var formula, timeFormula string
	switch p.Synchronizer {
	case abd:
		period, span := synchronizer.ABDSchedule(p.Delay, p.Drift, ticks)
		starts, d := (ticks+span-1)/span, float64(p.Graph.Diameter())
		setUp, formula = 2*e*starts, "M + 2E for each start"
		timePerTick = float64(period) / float64(p.Delay) * (1 + p.Drift)
		timeToSetUp, timeFormula = d+float64(starts-1)*1.25*(d+1)*(1+p.Drift), "ticks × 2δ + Dδ"
		if p.Drift > 0 {
			timeFormula = "ticks × 2.5δ + pauses"
			v.note("clocks drift, so they are set again every %d ticks", span)
		}
	case alpha:
		acks, perTick, formula = m, 2*e, "M + M acks + ticks × 2E"
		timePerTick, timeFormula = 3, "ticks × 3δ"
	case beta:
		height := 0
		for _, root := range v.outcomes(synchronizer.Rooted) {
			height = int(root.Value)
			v.note("the tree is rooted at %s, and %d high", coord.Name(root.by), height)
		}
		acks, perTick, formula = m, 2*(n-1), "M + M acks + ticks × 2(n-1) + set-up"
		setUp = v.Messages[election.Explore] + v.Messages[election.Echoed] + n - 1
		timePerTick, timeToSetUp, timeFormula = float64(2+2*height), float64(3*height+2), "ticks × (2+2·height)δ + set-up"
	case gamma:
		c := p.clusters
		v.note("c = %d clusters, at most %d high, with P = %d links between them", c.Count, c.Height, c.Links)
		acks, perTick, formula = m, 4*(n-c.Count)+2*c.Links, "M + M acks + ticks × (4(n-c) + 2P)"
		timePerTick, timeFormula = float64(3+4*c.Height), "ticks × (3+4·height)δ"
	}
	v.exactly("messages", v.Total, m+acks+ticks*perTick+setUp, formula)
	v.note("%d messages = %d of the algorithm + %d acks + %d ticks × %d + %d to start", v.Total, m, acks, ticks, perTick, setUp)
	if !p.Live {
		v.cost(Cost{What: "time, in δ", Measured: v.Time, Bound: roundUp(float64(ticks)*timePerTick + timeToSetUp), Formula: timeFormula})
	}
	v.note("time %.1fδ = %d ticks × %.2fδ", v.Time, ticks, v.Time/float64(ticks))
}
