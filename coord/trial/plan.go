package trial

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/synchronizer"
	"github.com/kringle/kringle/guid"
)

// Plan is a Spec that has been checked, with every choice made. Peers that are
// given the same Spec and members make the same Plan.
type Plan struct {
	Spec
	// About describes the algorithm.
	About Algorithm
	Graph *coord.Graph
	Live  bool

	initiators map[guid.ID]bool
	crashAt    map[guid.ID]int
	traitors   []guid.ID
	ticks      int
	clusters   synchronizer.Clusters
}

// NewPlan plans a run among the given live peers, or with none a simulated run.
// Its errors say what is wrong with the Spec.
func NewPlan(spec Spec, peers []guid.ID, programs ...Program) (*Plan, error) {
	about, err := find(spec.Algorithm, programs)
	if err != nil {
		return nil, err
	}
	p := &Plan{Spec: spec, About: about, Live: len(peers) > 0}
	for _, step := range []func() error{
		p.checkNumbers, func() error { return p.chooseGraph(peers) }, p.chooseSynchronizer,
		p.chooseInitiators, p.chooseCrashes, p.chooseTraitors, p.chooseTicks,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// rand gives each of the plan's choices a stream of its own.
func (p *Plan) rand(purpose string, ids ...guid.ID) *rand.Rand {
	stream := guid.Of(fmt.Append(nil, purpose, ids))
	return rand.New(rand.NewPCG(p.Seed^stream.Hi, stream.Lo))
}

// Perpetual reports whether the processes never fall silent. The run then ends as
// soon as all are idle, whatever is in flight.
func (p *Plan) Perpetual() bool { return p.About.onOverlay }

func (p *Plan) n() int { return len(p.Graph.Members) }

func (p *Plan) checkNumbers() error {
	if p.Live {
		p.Delay = cmp.Or(p.Delay, 250*time.Millisecond)
	}
	p.Delay, p.Timeout = cmp.Or(p.Delay, 10*time.Millisecond), cmp.Or(p.Timeout, time.Minute)
	switch {
	case p.Delay < 100*time.Microsecond || p.Delay > time.Minute:
		return fmt.Errorf("a delay bound of %v is out of range: give 100µs to 1m", p.Delay)
	case p.Timeout < 0 || p.Timeout > MaxTimeout:
		return fmt.Errorf("a timeout of %v is out of range: give at most %v", p.Timeout, MaxTimeout)
	case !(p.Loss >= 0 && p.Loss <= 1 && p.Late >= 0 && p.Late <= 1):
		return errors.New("loss and late are shares of the messages: give 0 to 1, such as 0.05")
	case !(p.Drift >= 0 && p.Drift <= synchronizer.MaxDrift):
		return fmt.Errorf("drift is a fraction of a clock's rate: give 0 to %v", synchronizer.MaxDrift)
	case p.Live && p.Loss+p.Late > 0:
		return errors.New("only the simulator loses and delays messages: leave out loss and late")
	case p.Live && p.Nodes != 0:
		return errors.New("a live run has one process on each peer: leave out nodes, and choose peers with ids")
	case len(p.Input) > MaxData:
		return fmt.Errorf("the input has %d bytes: give at most %d", len(p.Input), MaxData)
	case p.Naive && p.About.Name != "snapshot":
		return errors.New("only snapshot has a naive count: leave out naive")
	}
	return nil
}

func (p *Plan) chooseGraph(peers []guid.ID) error {
	if fixed := p.About.Topology; fixed != "" && cmp.Or(p.Topology, fixed) != fixed {
		return fmt.Errorf("%s runs only on the topology %s: leave out topology", p.About.Name, fixed)
	}
	p.Topology = cmp.Or(p.Topology, p.About.Topology, coord.Random)
	members, err := p.chooseMembers(peers)
	if err == nil {
		p.Graph, err = coord.NewGraph(p.Topology, members, p.Seed)
	}
	return err
}

func (p *Plan) chooseSynchronizer() error {
	asked := strings.TrimPrefix(strings.ToLower(p.Synchronizer), "sync-")
	fixed := p.About.synchronizer
	switch {
	case p.About.synchronous == nil && asked != "":
		return fmt.Errorf("%s needs no synchronizer: only flood-max, franklin and byzantine are synchronous", p.About.Name)
	case p.About.synchronous == nil:
		return nil
	case fixed != "" && cmp.Or(asked, fixed) != fixed:
		return fmt.Errorf("%s is itself a synchronizer: leave out synchronizer, or run flood-max", p.About.Name)
	case p.Live:
		asked = cmp.Or(asked, fixed, alpha)
	}
	p.Synchronizer = cmp.Or(asked, fixed, lockStep)
	if !slices.Contains([]string{abd, alpha, beta, gamma}, p.Synchronizer) && (p.Live || p.Synchronizer != lockStep) {
		return fmt.Errorf("unknown synchronizer %q: choose abd, alpha, beta or gamma", asked)
	}
	if p.Synchronizer == gamma {
		p.clusters = synchronizer.Partition(p.Graph, 2)
	}
	return nil
}

func (p *Plan) chooseInitiators() (err error) {
	starts := p.About.starts
	if p.Synchronizer == abd {
		starts = oneStarts
	}
	chosen := p.Graph.Members
	switch asked := strings.ToLower(strings.TrimSpace(p.Initiator)); {
	case asked == "" && (starts == oneStarts || starts == someStart):
		chosen = chosen[:1]
	case asked != "" && asked != "all":
		if chosen, err = p.resolveList(asked, p.Graph.Members); err != nil {
			return fmt.Errorf("initiator: %w", err)
		}
	}
	p.initiators = map[guid.ID]bool{}
	for _, id := range chosen {
		p.initiators[id] = true
	}
	switch {
	case starts == oneStarts && len(p.initiators) != 1:
		return fmt.Errorf("%s has one initiator: name just one", p.About.Name)
	case starts == allStart && len(p.initiators) != p.n():
		return fmt.Errorf("in %s all processes start together: leave out initiator", p.About.Name)
	}
	return nil
}

func (p *Plan) initiator() guid.ID {
	return p.Graph.Members[slices.IndexFunc(p.Graph.Members, func(id guid.ID) bool { return p.initiators[id] })]
}

func (p *Plan) chooseTicks() (err error) {
	if p.About.ticks != nil {
		p.ticks, err = p.About.ticks(p)
	}
	return err
}
