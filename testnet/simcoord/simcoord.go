// Package simcoord runs coordination algorithms in the simulator.
package simcoord

import (
	"fmt"
	"math"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/trial"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

// noticeAfter is how many δ it takes the others to hear of a crash.
const noticeAfter = 4

// Run runs a built-in algorithm, or one of programs, and judges it. The same Spec
// gives the same Report. An error means that the Spec is wrong.
func Run(spec trial.Spec, programs ...trial.Program) (*trial.Report, error) {
	plan, err := trial.NewPlan(spec, nil, programs...)
	if err != nil {
		return nil, err
	}
	net := newNetwork(plan.Seed, plan.Delay, plan.About.FIFO)
	net.loss, net.late, net.withheld = plan.Loss, plan.Late, plan.Withheld
	recorders := make([]*trial.Recorder, len(plan.Graph.Members))
	for i, id := range plan.Graph.Members {
		node := net.Add(id)
		recorders[i] = trial.NewRecorder(plan, node)
		recorders[i].OnCrash = func() {
			net.After(noticeAfter*plan.Delay, func() {
				for _, r := range recorders {
					r.Crashed(id)
				}
			})
		}
		node.Run(recorders[i])
	}
	for _, r := range recorders {
		r.Start()
	}
	ended := net.drain()
	for _, id := range plan.Doomed() {
		recorders[plan.Graph.Index(id)].Crash()
		ended = ended && net.drain()
	}
	var records []trial.Record
	for _, r := range recorders {
		records = append(records, r.Record())
	}
	if !ended {
		return trial.Judge(plan, records, fmt.Sprintf("it was stopped after %d messages", net.sent)), nil
	}
	return trial.Judge(plan, records, ""), nil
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
	net.drain()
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

// network delays each message by a random time below δ, unless it injects a fault.
type network struct {
	*sim.World
	delay      time.Duration
	loss, late float64
	withheld   func(from, to guid.ID) bool
	// arrival is when each channel's latest message is due, if channels are FIFO.
	arrival map[[2]guid.ID]time.Duration
	sent    int
}

func newNetwork(seed uint64, delay time.Duration, fifo bool) *network {
	net := &network{World: sim.New(seed), delay: delay}
	if fifo {
		net.arrival = map[[2]guid.ID]time.Duration{}
	}
	net.Latency = func(_, _ *sim.Node) time.Duration { return 0 }
	net.Fate = net.fate
	return net
}

func (net *network) fate(from *sim.Node, to guid.ID, _ proc.Message) sim.Fate {
	net.sent++
	r := net.Rand()
	if r.Float64() < net.loss || net.withheld != nil && net.withheld(from.Self(), to) {
		return sim.Fate{Lost: true}
	}
	delays := 0.1 + 0.89*r.Float64()
	if r.Float64() < net.late {
		delays = 1 + 9*r.Float64()
	}
	d := time.Duration(delays * float64(net.delay))
	if net.arrival != nil {
		channel := [2]guid.ID{from.Self(), to}
		d = max(d, net.arrival[channel]-net.Now())
		net.arrival[channel] = net.Now() + d
	}
	return sim.Fate{Late: d}
}

// drain runs until nothing is left to happen, and reports whether that came to be.
func (net *network) drain() bool {
	net.RunUntil(func() bool { return net.Idle() || net.sent > trial.MaxMessages }, math.MaxInt64/2-net.Now())
	return net.Idle()
}
