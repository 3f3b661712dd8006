package dht_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/trial"
	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

// byGUID returns the indices of a ring's peers, the coordinator's last.
func byGUID(ring *testnet.Local) (order []int) {
	for i := range ring.Len() {
		order = append(order, i)
	}
	slices.SortFunc(order, func(a, b int) int { return ring.Node(a).ID().Compare(ring.Node(b).ID()) })
	return order
}

func coordinate(t *testing.T, n *dht.Node, spec trial.Spec) *trial.Report {
	t.Helper()
	r, err := n.Coordinate(t.Context(), spec)
	if err != nil {
		t.Errorf("%s: %v", spec.Algorithm, err)
		return &trial.Report{}
	}
	return r
}

// scripted is a program that calls tick at the start of each tick, and sends nothing.
type scripted struct{ tick func(int) }

func (s scripted) Send(tick int) []coord.Letter {
	s.tick(tick)
	return nil
}

func (scripted) Receive(int, []coord.Letter) {}

func registerScript(t *testing.T, nodes []*dht.Node, name string, ticks int, tick func(self guid.ID, tick int)) {
	for _, n := range nodes {
		err := n.RegisterProgram(trial.Program{
			Name: name, Ticks: func(*coord.Graph) int { return ticks },
			New: func(at coord.Place, _ []byte) coord.Synchronous {
				return scripted{func(k int) { tick(at.Self(), k) }}
			},
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestCoordinateRunsEveryAlgorithm(t *testing.T) {
	t.Parallel()
	ring := testnet.ForTest(t, 4, dht.Config{})
	order := byGUID(ring)
	highest, next := ring.Node(order[3]).ID().String(), ring.Node(order[2]).ID().String()
	type liveRun struct {
		trial.Spec
		leader string
	}
	// A long δ keeps a busy machine from breaking the bound, and costs time only
	// where a time-out has to pass.
	runs := []liveRun{
		{trial.Spec{Algorithm: "bully", Crashes: []string{"highest@2"}, Delay: time.Second}, next},
		{trial.Spec{Algorithm: "chang-roberts", Crashes: []string{"highest@999"}, Delay: time.Second / 2}, next},
		{trial.Spec{Algorithm: "sync-abd", Topology: coord.Complete, Delay: 2 * time.Second}, highest},
		{trial.Spec{Algorithm: "detector"}, ""},
	}
	for _, a := range trial.Algorithms() {
		r := liveRun{Spec: trial.Spec{Algorithm: a.Name, Delay: 2 * time.Second, Trace: true}}
		switch a.Name {
		case "sync-abd", "detector":
			continue
		case "termination":
			r.Delay = 10 * time.Millisecond
		case "bully", "chang-roberts", "franklin", "flood-max", "coordinator":
			r.leader = highest
		}
		runs = append(runs, r)
	}
	var all sync.WaitGroup
	slots := make(chan struct{}, 8)
	for i, want := range runs {
		slots <- struct{}{}
		all.Go(func() {
			defer func() { <-slots }()
			r := coordinate(t, ring.Node(i%4), want.Spec)
			// On a busy machine delays may never settle, so only completeness is sure.
			ok := r.OK || r.Algorithm == "detector" && r.Checks[0].OK
			if !ok || r.Nodes != 4 || r.Total == 0 || want.leader != "" && r.Leader != want.leader {
				t.Errorf("want leader %q, got\n%s", want.leader, r)
			}
			if slices.ContainsFunc(r.Trace, func(e trial.Entry) bool { return e.Arrived != 0 && e.Arrived <= e.At }) {
				t.Errorf("%s: a message arrived before it was sent", r.Algorithm)
			}
		})
	}
	all.Wait()
}

func TestCoordinateEndsWithAReportWhateverHappens(t *testing.T) {
	t.Parallel()
	ring := testnet.ForTest(t, 3, dht.Config{})
	n, victim := ring.Node(0), ring.Node(2).ID()
	fails := func(spec trial.Spec, want string) {
		t.Helper()
		if r := coordinate(t, n, spec); r.OK || !strings.Contains(r.String(), want) {
			t.Errorf("want a failure with %q, got\n%s", want, r)
		}
	}
	if _, err := n.Coordinate(t.Context(), trial.Spec{Algorithm: "paxos"}); !errors.Is(err, kv.ErrInvalid) {
		t.Errorf("an unknown algorithm gave %v", err)
	}
	registerScript(t, ring.Nodes()[:2], "rare", 1, func(guid.ID, int) {})
	if _, err := n.Coordinate(t.Context(), trial.Spec{Algorithm: "rare"}); err == nil || !strings.Contains(err.Error(), victim.Short()) {
		t.Errorf("a program that one peer lacks gave %v", err)
	}
	fails(trial.Spec{Algorithm: "consensus", Crashes: []string{"lowest@0"}}, "bivalent")
	registerScript(t, ring.Nodes(), "buggy", 2, func(guid.ID, int) { panic("a bug") })
	fails(trial.Spec{Algorithm: "buggy"}, "panic: a bug")
	registerScript(t, ring.Nodes(), "endless", 1<<30, func(guid.ID, int) {})
	fails(trial.Spec{Algorithm: "endless", Timeout: 100 * time.Millisecond}, "still going")

	var killer sync.WaitGroup
	defer killer.Wait()
	registerScript(t, ring.Nodes(), "fatal", 1<<30, func(self guid.ID, tick int) {
		if self == victim && tick == 5 {
			killer.Go(func() { ring.Kill(2) })
		}
	})
	fails(trial.Spec{Algorithm: "fatal"}, victim.Short()+" stopped answering")
}

func awaitCoordinator(t *testing.T, want guid.ID, nodes ...*dht.Node) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, n := range nodes {
		for {
			status, err := n.RingStatus(ctx)
			if err == nil && status.Coordinator == want {
				break
			}
			select {
			case <-ctx.Done():
				t.Fatalf("%s names %s, not %s: %v", n.ID().Short(), status.Coordinator.Short(), want.Short(), err)
			case <-time.After(20 * time.Millisecond):
			}
		}
	}
}

func TestTheCoordinatorFollowsPartitionAndDeath(t *testing.T) {
	t.Parallel()
	ring := testnet.ForTest(t, 3, dht.Config{})
	order := byGUID(ring)
	low, middle, high := ring.Node(order[0]), ring.Node(order[1]), ring.Node(order[2])
	awaitCoordinator(t, high.ID(), low, middle, high)

	ring.Freeze(order[2])
	awaitCoordinator(t, middle.ID(), low, middle)
	ring.Thaw(order[2])
	awaitCoordinator(t, high.ID(), low, middle, high)

	ring.Kill(order[2])
	awaitCoordinator(t, middle.ID(), low, middle)
	if r := coordinate(t, low, trial.Spec{Algorithm: "bully", Delay: 2 * time.Second}); r.Leader != middle.ID().String() {
		t.Errorf("Bully should choose the coordinator:\n%s", r)
	}
}

func TestCoordinateReachesBeyondTheLeafSet(t *testing.T) {
	t.Parallel()
	ring := testnet.ForTest(t, 1, dht.Config{LeafSet: 2, Replicas: 2})
	for range 7 {
		if _, err := ring.Add(t.Context(), dht.Member); err != nil {
			t.Fatal(err)
		}
	}
	r := coordinate(t, ring.Node(0), trial.Spec{Algorithm: "consensus"})
	if !r.OK || r.Nodes < 4 || r.Total != r.Nodes*(r.Nodes-1) {
		t.Errorf("got\n%s", r)
	}
}
