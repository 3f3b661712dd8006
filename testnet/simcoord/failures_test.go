package simcoord_test

import (
	"context"
	"encoding/xml"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/trial"
	"github.com/kringle/kringle/testnet/simcoord"
)

func failed(r *trial.Report, property string) bool {
	return !r.OK && slices.ContainsFunc(r.Checks, func(c trial.Check) bool {
		return !c.OK && c.How != "" && strings.Contains(c.Property, property)
	})
}

// Beyond an algorithm's assumptions, the report must show what broke.
func TestFailuresAreShown(t *testing.T) {
	for _, c := range []struct {
		name, property string
		spec           trial.Spec
		atLeast        int // of 100 seeds
	}{
		{"three generals", "validity", trial.Spec{Algorithm: "byzantine", Nodes: 3, Traitors: new(1)}, 100},
		{"six generals", "validity", trial.Spec{Algorithm: "byzantine", Nodes: 6, Traitors: new(2)}, 100},
		{"naive count", "counted once", trial.Spec{Algorithm: "snapshot", Naive: true}, 95},
		{"broken bound", "delay bound", trial.Spec{Algorithm: "sync-abd", Late: 0.2}, 95},
		{"wrong result", "lock-step", trial.Spec{Algorithm: "franklin", Synchronizer: "abd", Late: 0.2}, 95},
		{"early crash", "termination", trial.Spec{Algorithm: "consensus", Crashes: []string{"2@0"}}, 100},
		{"late crash", "termination", trial.Spec{Algorithm: "consensus", Crashes: []string{"2@99"}}, 100},
		{"silent under alpha", "all ticks", trial.Spec{Algorithm: "sync-alpha", Crashes: []string{"2@1"}}, 100},
		{"two bullies", "same leader", trial.Spec{Algorithm: "bully", Loss: 0.6}, 10},
		{"wrong bully", "highest", trial.Spec{Algorithm: "bully", Nodes: 2, Initiator: "1", Loss: 1}, 100},
		{"broken ring", "learn of a leader", trial.Spec{Algorithm: "peterson", Crashes: []string{"2@1"}}, 100},
		{"dead leader", "leader is live", trial.Spec{Algorithm: "flood-max", Crashes: []string{"8@9999"}}, 100},
		{"lost token", "goes round", trial.Spec{Algorithm: "k-state", Loss: 0.3}, 95},
		{"lost ack", "announces the end", trial.Spec{Algorithm: "termination", Loss: 0.3}, 95},
		{"lost marker", "completes its part", trial.Spec{Algorithm: "snapshot", Loss: 0.3}, 95},
		{"slow reveal", "no honest process", trial.Spec{Algorithm: "commit-reveal", Traitors: new(1), Late: 0.3}, 95},
	} {
		shown := 0
		for c.spec.Seed = range 100 {
			if failed(run(t, c.spec), c.property) {
				shown++
			}
		}
		if shown < c.atLeast {
			t.Errorf("%s: %q failed in %d of 100 runs, want at least %d", c.name, c.property, shown, c.atLeast)
		}
	}
}

func TestExactCosts(t *testing.T) {
	for _, c := range []struct {
		spec   trial.Spec
		leader string
		rounds int
		want   map[string]int
	}{
		{trial.Spec{Algorithm: "chang-roberts", Nodes: 20, IDs: "worst"}, "20", 0, map[string]int{"election": 210, "leader": 20}},
		{trial.Spec{Algorithm: "chang-roberts", Nodes: 20, IDs: "sorted"}, "20", 0, map[string]int{"election": 39, "leader": 20}},
		{trial.Spec{Algorithm: "bully", IDs: " 3, 0,7 ,5"}, "7", 0, map[string]int{"election": 6, "reply": 6, "leader": 3}},
		{trial.Spec{Algorithm: "franklin", Nodes: 16, IDs: "worst"}, "16", 5, map[string]int{"election": 160}},
		{trial.Spec{Algorithm: "flood-max", Nodes: 9, Topology: coord.Grid}, "9", 4, map[string]int{"election": 96}},
		{trial.Spec{Algorithm: "byzantine", Nodes: 7, Traitors: new(2)}, "", 3, map[string]int{"order": 6 + 30 + 120}},
		{trial.Spec{Algorithm: "broadcast", Nodes: 300}, "", 0, map[string]int{"broadcast": 299, "echo": 299}},
	} {
		r := run(t, c.spec)
		right := r.OK && r.Leader == c.leader && (c.rounds == 0 || r.Rounds == c.rounds)
		for kind, count := range c.want {
			right = right && r.Messages[kind] == count
		}
		if !right {
			t.Errorf("want leader %q and %v, got\n%s", c.leader, c.want, r)
		}
	}
}

func TestAnonymousTakesLogRoundsAndFavoursNobody(t *testing.T) {
	const n, runs = 16, 400
	rounds, wins := 0, map[string]int{}
	for seed := range uint64(runs) {
		r := run(t, trial.Spec{Algorithm: "anonymous", Nodes: n, Seed: seed, IDs: "sorted"})
		rounds += r.Rounds
		wins[r.Leader]++
	}
	if mean := float64(rounds) / runs; math.Abs(mean-(math.Log2(n)+0.5)) > 0.5 {
		t.Errorf("the mean is %.2f rounds", mean)
	}
	for leader, count := range wins {
		if len(wins) != n || count > 2*runs/n {
			t.Fatalf("%s won too often: %v", leader, wins)
		}
	}
}

func TestASeedReplaysAndDraws(t *testing.T) {
	for _, a := range trial.Algorithms() {
		spec := trial.Spec{Algorithm: a.Name, Nodes: 5, Seed: 3, Trace: true, Crashes: []string{"2@7"}}
		r := run(t, spec)
		if !reflect.DeepEqual(r, run(t, spec)) {
			t.Errorf("%s does not replay", a.Name)
		}
		messages := 0
		for _, e := range r.Trace {
			if e.To != "" && (e.Arrived == 0 || e.Arrived > e.At) {
				messages++
			}
		}
		if messages != r.Total {
			t.Errorf("%s: the trace has %d sound messages of %d", a.Name, messages, r.Total)
		}
		if svg, err := r.Diagram(); err != nil || xml.Unmarshal(svg, new(struct{})) != nil {
			t.Errorf("%s: the diagram is not XML: %v", a.Name, err)
		}
	}
}

// shouter sends one message to whoever its program names.
type shouter struct {
	coord.Place
	hops int
}

func (s shouter) Send(int) []coord.Letter {
	return []coord.Letter{{Peer: s.Along(s.hops), Message: coord.Message{Kind: "<script>\x00"}}}
}

func (shouter) Receive(int, []coord.Letter) {}

func shouting(hops int) trial.Program {
	return trial.Program{
		Name: "shout", Ticks: func(*coord.Graph) int { return 1 },
		New: func(at coord.Place, _ []byte) coord.Synchronous { return shouter{at, hops} },
	}
}

func TestPrograms(t *testing.T) {
	spec := trial.Spec{Algorithm: "shout", Topology: coord.Ring, Synchronizer: "alpha", Trace: true}
	r := run(t, spec, shouting(1))
	svg, _ := r.Diagram()
	if err := xml.Unmarshal(svg, new(struct{})); !r.OK || err != nil || strings.Contains(string(svg), "<script>") {
		t.Errorf("a program's text must stay text: %v\n%s", err, r)
	}
	if r := run(t, spec, shouting(2)); !failed(r, "no process fails") {
		t.Errorf("a message to a stranger went unnoticed:\n%s", r)
	}
}

func TestARunCanBeInterrupted(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := simcoord.Run(ctx, trial.Spec{Algorithm: "bully"}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
