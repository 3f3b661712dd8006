package simcoord_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/trial"
	"github.com/kringle/kringle/testnet/simcoord"
)

func run(t *testing.T, spec trial.Spec, programs ...trial.Program) *trial.Report {
	t.Helper()
	r, err := simcoord.Run(t.Context(), spec, programs...)
	if err != nil {
		t.Fatalf("%+v: %v", spec, err)
	}
	return r
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func crashSome(r *rand.Rand, s *trial.Spec, most, steps int) {
	for _, i := range r.Perm(s.Nodes)[:r.IntN(min(most, s.Nodes-1)+1)] {
		// The highest processes matter most to an election.
		s.Crashes = append(s.Crashes, fmt.Sprintf("%d@%d", pick(r, i+1, s.Nodes-len(s.Crashes)), r.IntN(steps)))
	}
}

// vary draws a run with the faults that the algorithm claims to bear.
func vary(a trial.Algorithm, seed uint64) trial.Spec {
	r := rand.New(rand.NewPCG(seed, 7))
	s := trial.Spec{
		Algorithm: a.Name, Seed: seed, Nodes: 1 + r.IntN(pick(r, 6, 10, 20)), Topology: a.Topology,
		IDs: pick(r, "random", "random", "worst", "sorted"), Delay: pick(r, time.Millisecond, 30*time.Millisecond, time.Second),
	}
	if a.Topology == "" {
		s.Topology = pick(r, coord.Topologies()...)
	}
	someone := func() string { return strconv.Itoa(1 + r.IntN(s.Nodes)) }
	synchronizer := pick(r, "", "abd", "alpha", "beta", "gamma")
	switch a.Name {
	case "bully", "chang-roberts":
		s.Initiator = pick(r, "all", someone(), someone()+","+someone())
		crashSome(r, &s, pick(r, 0, 1, 4), 4*s.Nodes)
	case "commit-reveal":
		s.Nodes = min(s.Nodes, 10)
		crashSome(r, &s, pick(r, 0, 2), 4*s.Nodes)
		s.Traitors = new(r.IntN(min(3, s.Nodes-len(s.Crashes))))
		s.Lie = pick(r, trial.Contradict, trial.Split, trial.Erratic, trial.Silent)
	case "flood-max", "franklin":
		s.Synchronizer, s.Nodes = synchronizer, min(s.Nodes, 12)
	case "byzantine":
		s.Nodes, s.Synchronizer = min(s.Nodes, 8), synchronizer
		m := r.IntN((s.Nodes-1)/3 + 1)
		if synchronizer == "" {
			crashSome(r, &s, m, 2*s.Nodes)
		}
		s.Traitors = new(m - len(s.Crashes))
		s.Lie = pick(r, trial.Contradict, trial.Split, trial.Erratic, trial.Silent)
	case "sync-abd":
		s.Drift, s.Initiator = pick(r, 0, 0.001, 0.03, 0.1), someone()
	case "sync-alpha", "sync-beta", "sync-gamma":
		s.Late, s.Drift = pick(r, 0, 0, 0.2), pick(r, 0, 0.1)
	case "termination":
		s.Initiator, s.Late = someone(), pick(r, 0, 0.2)
	case "snapshot":
		s.Initiator, s.Late = pick(r, "all", someone(), someone()+","+someone()), pick(r, 0, 0.2)
	case "broadcast", "coordinator":
		if s.Delay = pick(r, time.Millisecond, 30*time.Millisecond); seed%16 == 0 {
			s.Nodes += 33 // beyond one leaf set
		}
		s.Initiator, s.Loss = someone(), pick(r, 0, 0, 0.05)
		crashSome(r, &s, pick(r, 0, 3), 4)
	case "detector":
		s.Nodes, s.Delay = min(s.Nodes, 7), pick(r, time.Millisecond, 100*time.Millisecond)
		if crashSome(r, &s, 3, 20); seed%8 == 0 {
			s.Loss, s.Late = pick(r, 0.05, 0.3), pick(r, 0, 0.2)
		}
		if seed%100 == 1 {
			s.Nodes = 40 // beyond one leaf set
		}
	case "peterson", "anonymous", "k-state", "consensus":
		s.Late = pick(r, 0, 0.2)
	}
	return s
}

// TestPropertiesAndCosts runs 1,000 seeds of each algorithm, or KRINGLE_SEEDS.
func TestPropertiesAndCosts(t *testing.T) {
	seeds, err := strconv.ParseUint(os.Getenv("KRINGLE_SEEDS"), 10, 64)
	if err != nil {
		seeds = 1000
	}
	for _, a := range trial.Algorithms() {
		t.Run(a.Name, func(t *testing.T) {
			t.Parallel()
			for seed := range seeds {
				spec := vary(a, seed)
				r := run(t, spec)
				met := len(r.Checks) > 0
				for _, c := range r.Costs {
					met = met && c.Met
				}
				if !r.OK || !met {
					text, _ := json.Marshal(spec)
					t.Fatalf("%s\n%s", text, r)
				}
			}
		})
	}
}
