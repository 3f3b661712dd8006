// Package simcoord runs coordination algorithms in the simulator.
package simcoord

import (
	"context"
	"fmt"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/trial"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/proc"
)

// noticeAfter is how many δ it takes the others to hear of a crash.
const noticeAfter = 4

// Run runs a built-in algorithm, or one of programs, and judges it. The same Spec
// gives the same Report. An error is that of ctx, or says why the Spec is wrong.
func Run(ctx context.Context, spec trial.Spec, programs ...trial.Program) (*trial.Report, error) {
	plan, err := trial.NewPlan(spec, nil, programs...)
	if err != nil {
		return nil, err
	}
	r := &run{network: newNetwork(plan.Seed, plan.Delay, plan.About.FIFO), plan: plan}
	r.faults = plan
	r.start()
	quiet := func() bool { return r.quiet() || ctx.Err() != nil }
	ended := r.runUntil(quiet)
	for _, id := range plan.Doomed() {
		r.recorders[plan.Graph.Index(id)].Crash()
		ended = ended && r.runUntil(quiet)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var records []trial.Record
	for _, recorder := range r.recorders {
		records = append(records, recorder.Record())
	}
	if !ended {
		return trial.Judge(plan, records, fmt.Sprintf("it was stopped after %d messages", r.sent)), nil
	}
	return trial.Judge(plan, records, ""), nil
}

type run struct {
	*network
	plan      *trial.Plan
	recorders []*trial.Recorder
	notices   int // of crashes, yet to be given
	busy      int // the recorder that was last found not to be idle
}

func (r *run) start() {
	for _, id := range r.plan.Graph.Members {
		node := r.Add(id)
		recorder := trial.NewRecorder(r.plan, node)
		recorder.OnCrash = func() { r.announce(id) }
		node.Run(recorder)
		r.recorders = append(r.recorders, recorder)
	}
	for _, recorder := range r.recorders {
		recorder.Start()
	}
}

func (r *run) announce(crashed guid.ID) {
	r.notices++
	r.After(noticeAfter*r.delay, func() {
		r.notices--
		for _, recorder := range r.recorders {
			recorder.Crashed(crashed)
		}
	})
}

func (r *run) quiet() bool {
	if !r.plan.Perpetual() || r.notices > 0 {
		return r.Idle()
	}
	for range r.recorders {
		if !r.recorders[r.busy].Idle() {
			return false
		}
		r.busy = (r.busy + 1) % len(r.recorders)
	}
	return true
}

// Play runs processes of the caller's own on FIFO channels without faults, until
// nothing is left to happen, and returns each one's outcomes. δ is 10 ms, and the
// first member is the initiator.
func Play(g *coord.Graph, seed uint64, process func(coord.Place) coord.Process) map[guid.ID][]coord.Outcome {
	net := newNetwork(seed, 10*time.Millisecond, true)
	outcomes := map[guid.ID][]coord.Outcome{}
	for i, id := range g.Members {
		node := net.Add(id)
		report := func(o coord.Outcome) { outcomes[id] = append(outcomes[id], o) }
		p := process(coord.Place{Env: node, Graph: g, Initiator: i == 0, Delay: net.delay, Report: report})
		node.Run(unwrapped{p})
		node.After(0, p.Start)
	}
	net.runUntil(net.Idle)
	return outcomes
}

// Graph connects processes with the given numbers. It panics on a number that is
// given twice, so it suits examples and tests.
func Graph(t coord.Topology, numbers ...uint32) *coord.Graph {
	var members []guid.ID
	for _, k := range numbers {
		members = append(members, coord.Number(k))
	}
	g, err := coord.NewGraph(t, members, 0)
	if err != nil {
		panic(err)
	}
	return g
}

type unwrapped struct{ coord.Process }

func (u unwrapped) Receive(from guid.ID, m proc.Message) { u.Process.Receive(from, m.(coord.Message)) }
