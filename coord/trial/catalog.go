package trial

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kringle/kringle/coord"
)

// Algorithm describes something that can be run.
type Algorithm struct {
	Name    string `json:"name"`
	Summary string `json:"summary"`
	Cost    string `json:"cost"`
	// Topology is the only one that it runs on, or empty for any.
	Topology coord.Topology `json:"topology,omitempty"`
	// BearsCrashes says that it carries on past a crash.
	BearsCrashes bool `json:"bears_crashes"`
	// FIFO says that it needs channels that keep messages in order.
	FIFO bool `json:"fifo"`

	starts    starts
	maxNodes  int
	halves    bool // it works by rounds in which half drop out
	lies      bool // it can be given traitors
	onOverlay bool
	own       bool // it is a Program

	// An algorithm has either process, or synchronous and ticks.
	process      func(*Plan, coord.Place) coord.Process
	synchronous  func(*Plan, coord.Place) coord.Synchronous
	ticks        func(*Plan) (int, error)
	synchronizer string // set if it stands for that synchronizer
	judge        func(*verdict)
	words        func(string) string // rewrites a line of a trace
}

// starts says which sets of initiators an algorithm allows.
type starts int

const (
	allStart  starts = iota
	anyStart         // all, unless some are named
	someStart        // the first, unless others are named
	oneStarts
)

// Algorithms lists all that is built in.
func Algorithms() []Algorithm {
	return slices.Concat(elections(), synchronizers(), []Algorithm{
		detector(), kState(), broadcast(), diffusion(), tokenCount(), consensus(), byzantine(), coordinator(),
	})
}

func find(name string, programs []Program) (Algorithm, error) {
	all := Algorithms()
	for _, p := range programs {
		all = append(all, algorithmOf(p))
	}
	var names []string
	for _, a := range all {
		if strings.EqualFold(a.Name, strings.TrimSpace(name)) {
			return a, nil
		}
		names = append(names, a.Name)
	}
	return Algorithm{}, fmt.Errorf("unknown algorithm %q: choose one of %s", name, strings.Join(names, ", "))
}

// checkProgram reports what is missing from a Program, or that its name is taken.
func checkProgram(p Program) error {
	if p.Name == "" || p.Ticks == nil || p.New == nil {
		return fmt.Errorf("program %q needs a Name, Ticks and New", p.Name)
	}
	if _, err := find(p.Name, nil); err == nil {
		return fmt.Errorf("%q is a built-in algorithm: give the program another name", p.Name)
	}
	return nil
}

func algorithmOf(p Program) Algorithm {
	return Algorithm{
		Name: p.Name, own: true, judge: func(*verdict) {},
		synchronous: func(plan *Plan, place coord.Place) coord.Synchronous { return p.New(place, plan.Input) },
		ticks: func(plan *Plan) (int, error) {
			if err := checkProgram(p); err != nil {
				return 0, err
			}
			return max(1, p.Ticks(plan.Graph)), nil
		},
	}
}
