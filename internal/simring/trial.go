package simring

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

const (
	// faultsLast is the simulated time under faults in one trial.
	faultsLast = 12 * time.Second
	// One ring in largeOdds has more peers than a leaf set, and costs as much as five others.
	largeOdds = 30
)

// Workload starts callers that go on while the trial is Running. Its check runs
// after the faults have ended and the ring has converged.
type Workload func(t *Trial) (check func() error)

// Trial is one seed's run: a ring, a mix of faults, then calm.
type Trial struct {
	*Ring
	// Size is the number of peers that the ring starts with.
	Size int
	// Upgrading says that it starts on an older release, and is upgraded under the faults.
	Upgrading bool
	// Faults counts those that really happened, by kind.
	Faults map[string]int
	// Seen counts what the workloads saw succeed, by kind.
	Seen map[string]int
	// Fingerprint is a hash of when every message was sent, and between whom.
	Fingerprint uint64
	// Log, if set, is told of each fault as it happens.
	Log func(format string, args ...any)
	// TamperRecovery, if set, may change what is revived from where, to plant a bug.
	TamperRecovery func(*arc.Outage)

	mix []*fault
	// waiting holds the faults that were drawn, and whose moment has yet to come.
	waiting  map[*fault]bool
	end      time.Duration
	clocks   clocks
	disaster *disaster
	// replicas holds each r that the ring has had.
	replicas []int
	// onRevival runs just before an arc is revived.
	onRevival func(wire.Arc)

	invariants invariants
	violation  error
	// unfinishedLeaves counts those that have begun and not succeeded.
	unfinishedLeaves int
}

// NewTrial lets the seed pick the ring's shape and the faults, of all kinds but
// those named. The caller may change the ring's settings before Try.
func NewTrial(seed uint64, without ...string) *Trial {
	t := &Trial{
		Ring: New(seed, core.Config{}), Faults: map[string]int{}, Seen: map[string]int{}, waiting: map[*fault]bool{},
		invariants: invariants{leaders: map[ofGroup]uint64{}, promises: map[ofGroup]promise{}},
	}
	t.Trace = t.watch
	t.drawShape()
	t.drawZones()
	for odds := 3 + t.Rand().IntN(4); len(t.mix) == 0; {
		for _, f := range faults {
			if t.Rand().IntN(odds) == 0 && !slices.Contains(without, f.name) {
				t.mix = append(t.mix, f)
			}
		}
	}
	return t
}

func (t *Trial) drawShape() {
	rand := t.Rand()
	t.Config.Arcs = arc.Config{
		Replicas:     pick(rand, 3, 3, 3, 3, 3, 3, 5, 2, 1),
		ReplaceAfter: pick(rand, 500*time.Millisecond, 2*time.Second, 30*time.Second),
		ScrubEvery:   pick(rand, time.Second, 5*time.Second),
		Limits: arc.Limits{
			ArcBytes: pick[int64](rand, 100, 0, 0), SegmentBytes: pick(rand, 1<<10, 16<<10, 0),
			TailBytes: pick(rand, 1<<10, 16<<10, 0), PageBytes: pick(rand, 1, 0), Retries: pick(rand, 4, 0),
		},
		OnEvent: t.noteVoters,
	}
	t.Size = pick(rand, 1, 2, 2, 3, 3, 3, 4, 4, 5, 7)
	t.Upgrading = rand.IntN(2) == 0
	t.Config.Overlay.LeafSet = pick(rand, 8, 32)
	if rand.IntN(largeOdds) == 0 {
		t.Size = 13 + rand.IntN(12)
		t.Config.Overlay.LeafSet = pick(rand, 8, 8, 16)
	}
	t.Sync = pick(rand, 200*time.Microsecond, 5*time.Millisecond, 30*time.Millisecond)
	latency := pick(rand, 100*time.Microsecond, time.Millisecond, 10*time.Millisecond)
	t.Latency = func(from, to *sim.Node) time.Duration {
		return latency + time.Duration((from.Self().Lo^to.Self().Lo)%uint64(latency))
	}
}

// Draws reports whether the seed has put a kind of fault into the mix.
func (t *Trial) Draws(name string) bool {
	return slices.ContainsFunc(t.mix, func(f *fault) bool { return f.name == name })
}

// Running reports whether the faults are still on.
func (t *Trial) Running() bool { return t.Now() < t.end }

func (t *Trial) watch(from *sim.Node, to guid.ID, message proc.Message) {
	t.Fingerprint = (t.Fingerprint ^ uint64(t.Now()) ^ from.Self().Hi ^ to.Lo) * 0x100000001b3
	m, ok := message.(*wire.Raft)
	if !ok || t.violation != nil {
		return
	}
	if err := t.invariants.check(from.Self(), m); err != nil {
		t.violation = fmt.Errorf("at %v, on peer %s: %w", t.Now(), from.Self().Short(), err)
	}
}

// Try runs the workloads under the faults, lets the ring converge, and checks.
func (t *Trial) Try(workloads ...Workload) error {
	if err := t.try(workloads); err != nil {
		return fmt.Errorf("%d peers with r=%v, after %v: %w", t.Size, t.replicas, t.Faults, err)
	}
	return nil
}

func (t *Trial) try(workloads []Workload) error {
	if t.Upgrading {
		t.NewLevel = func() wire.Level { return oldLevel }
	}
	if err := t.Grow(t.Size); err != nil {
		return err
	}
	t.replicas = []int{t.Config.Arcs.Replicas}
	t.end = t.Now() + faultsLast
	t.clocks.soleVoter = t.Size == 1 || t.Config.Arcs.Replicas == 1
	var checks []func() error
	for _, w := range workloads {
		checks = append(checks, w(t))
	}
	if t.Upgrading {
		t.rollUpgrade()
	}
	t.drawFaults(pick(t.Rand(), 200*time.Millisecond, 600*time.Millisecond, 2*time.Second))
	t.Run(faultsLast)
	err := t.calm()
	for _, check := range checks {
		err = errors.Join(err, check())
	}
	return errors.Join(t.violation, t.unexplainedError(), err)
}

// calm ends the faults, and waits for the ring to converge.
func (t *Trial) calm() error {
	t.Heal()
	t.Noise = 0
	for _, p := range t.Up() {
		p.Node.Thaw()
		p.Lag = 0
		p.Disk.Sync, p.Disk.NoRoom = t.Sync, p.staysFull
	}
	stuckAt := t.Now() + 2*time.Minute
	return t.await(func() error {
		if t.Now() > stuckAt {
			t.freeRoomForVoters()
		}
		t.finishUpgrade()
		t.provide()
		switch {
		case slices.ContainsFunc(t.Peers, func(p *Peer) bool { return p.stopping == p.Node }):
			return errors.New("a peer never stopped")
		case slices.ContainsFunc(t.Peers, func(p *Peer) bool { return p.Disk.slow() }):
			return errors.New("a slow write never ended")
		case slices.ContainsFunc(t.firewalls.relayed, func(link *relayedLink) bool { return link.relay.Crashed() }):
			return errors.New("a link through a dead relay never closed")
		case t.disaster != nil && !t.disaster.over:
			return errors.New("the recovery never ended")
		case !t.heardOfReplicas():
			return errors.New("a member never heard of the new r")
		case t.departing():
			return errors.New("a peer never left")
		case slices.ContainsFunc(t.Peers, (*Peer).holdsOldArc):
			return errors.New("an arc never took up the new feature")
		}
		return t.checkConverged()
	}, 5*time.Minute)
}

// provide does what the docs ask of an operator: it starts the peers that are down,
// and sees to it that there is a member to relay, and enough others with room.
func (t *Trial) provide() {
	for _, p := range t.Peers {
		if !p.Up() {
			p.Start()
		}
	}
	members := t.members()
	open := t.where(func(p *Peer) bool { return !p.Guest && !p.firewalled })
	withRoom := t.where(func(p *Peer) bool { return !p.Guest && !p.staysFull })
	if len(open) == 0 {
		members[0].firewalled = false
	}
	// A lost voter keeps its seat until a peer that has none can take it.
	seatToFill := t.disaster != nil && t.disaster.ended != 0 && !t.disaster.over && len(members) < t.Config.Arcs.Replicas
	if seatToFill || len(withRoom) < min(len(members), t.Config.Arcs.Replicas) {
		t.Add()
	}
}

// freeRoomForVoters is the operator's step for an arc that has no majority without a replica
// which is behind on a full disk. That takes no snapshot.
func (t *Trial) freeRoomForVoters() {
	for _, p := range t.Up() {
		for _, c := range p.Core.Arcs.Copies() {
			var stuck []*Peer
			able := func(m wire.Member) bool {
				q := t.byID[m.Peer]
				level := func(own wire.Copy) bool {
					return own.ID == m.ID && own.Descriptor.Arc == c.Descriptor.Arc && own.Last == c.Last
				}
				if q == nil || !q.staysFull || !q.Up() || slices.ContainsFunc(q.Core.Arcs.Copies(), level) {
					return true
				}
				stuck = append(stuck, q)
				return false
			}
			if !c.Retired && !c.Descriptor.Members.Majority(able) {
				stuck[0].staysFull, stuck[0].Disk.NoRoom = false, false
			}
		}
	}
}

// unexplainedError returns the first logged error that no fault accounts for.
func (t *Trial) unexplainedError() error {
	for _, line := range t.Errors {
		explains := func(f *fault) bool { return f.logs != "" && t.Faults[f.name] > 0 && strings.Contains(line, f.logs) }
		if !slices.ContainsFunc(t.mix, explains) {
			return errors.New(line)
		}
	}
	return nil
}
