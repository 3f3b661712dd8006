// Package run describes a run of a coordination algorithm: what is asked, and the
// report. Programs use these types by their names in package trial, which does the work.
package run

import (
	"time"

	"github.com/kringle/kringle/coord"
)

// Spec asks for one run. Only Algorithm is needed.
//
// A process is named by its number in the simulator, by the start of its GUID on
// a live ring, and in both by "highest" or "lowest".
type Spec struct {
	// Algorithm is a name from trial.Algorithms, or that of a Program.
	Algorithm string `json:"algorithm"`
	// Nodes is the number of simulated processes.
	Nodes    int            `json:"nodes,omitempty"`
	Seed     uint64         `json:"seed,omitempty"`
	Topology coord.Topology `json:"topology,omitempty"`
	// IDs is the order of the processes round the ring: "random", "worst" for the
	// algorithm, "sorted", or a list such as "3,7,5".
	IDs string `json:"ids,omitempty"`
	// Initiator is "all", or a list of processes.
	Initiator string `json:"initiator,omitempty"`
	// Synchronizer is "abd", "alpha", "beta" or "gamma". The default is lock-step
	// in the simulator, and "alpha" on a live ring.
	Synchronizer string `json:"synchronizer,omitempty"`
	// Delay is δ: 10 ms in the simulator and 250 ms on a live ring.
	Delay time.Duration `json:"delay_ns,omitempty"`

	// Crashes are of the form ID@STEP. The process crashes once it has sent or
	// received STEP messages, or else when the run has gone quiet.
	Crashes []string `json:"crashes,omitempty"`
	// Traitors is how many processes lie. If nil, byzantine has one where it can
	// bear one.
	Traitors *int `json:"traitors,omitempty"`
	// Lie is how they lie.
	Lie Lie `json:"lie,omitempty"`
	// Loss and Late are the shares of messages that the simulator loses, and that
	// it delays by more than δ.
	Loss float64 `json:"loss,omitempty"`
	Late float64 `json:"late,omitempty"`
	// Drift bounds the error in the rate of each process's clock, as a fraction.
	Drift float64 `json:"drift,omitempty"`
	// Naive makes snapshot ignore the tokens in flight.
	Naive bool `json:"naive,omitempty"`

	// Trace asks for every message in the report.
	Trace bool `json:"trace,omitempty"`
	// Timeout ends a live run that is still going: a minute by default.
	Timeout time.Duration `json:"timeout_ns,omitempty"`
	// Input is given to each process of a Program.
	Input []byte `json:"input,omitempty"`
}

// Lie is a way for traitors to behave.
type Lie string

// The lies.
const (
	// Contradict passes on the opposite order, or reveals another number.
	Contradict Lie = "contradict"
	// Split tells half of the processes one thing and the rest another.
	Split Lie = "split"
	// Erratic contradicts itself to some processes, chosen anew for each message.
	Erratic Lie = "erratic"
	// Silent withholds its orders, or its reveal.
	Silent Lie = "silent"
)

// Program is a synchronous algorithm of the caller's own.
type Program struct {
	Name string
	// Ticks says how long it runs on a graph.
	Ticks func(g *coord.Graph) int
	// New makes one process's part, which gives its results to place.Report.
	New func(place coord.Place, input []byte) coord.Synchronous
}
