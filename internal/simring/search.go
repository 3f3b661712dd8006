package simring

import (
	"errors"
	"fmt"
	"math/rand/v2"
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

// faultsLast is the simulated time under faults in one trial.
const faultsLast = 12 * time.Second

// Workload starts callers that go on while the trial is Running. Its check runs
// after the faults have ended and the ring has converged.
type Workload func(t *Trial) (check func() error)

// Trial is one seed's run: a ring, a mix of faults, then calm.
type Trial struct {
	*Ring
	// Mix names the kinds of fault that the seed chose.
	Mix []string
	// TrueClocks says that none of them upsets what peers know of the time.
	TrueClocks bool
	// Acknowledged counts the operations that succeeded, and Injected the faults.
	Acknowledged, Injected int
	// Fingerprint is a hash of when every message was sent, and between whom.
	Fingerprint uint64

	mix []fault
	end time.Duration
	// whole says that the ring has been settled since a peer was last lost.
	whole, damaged bool
	// redundant says that every arc has had three voters throughout.
	redundant bool
	leaders   map[term]uint64
	violation error
}

type term struct {
	arc        wire.Arc
	generation uint32
	number     uint64
}

// NewTrial lets the seed pick the ring's shape and the faults. The caller may
// change the ring's settings before Run.
func NewTrial(seed uint64) *Trial {
	t := &Trial{Ring: New(seed, core.Config{}), TrueClocks: true, redundant: true, leaders: map[term]uint64{}}
	rand := t.Rand()
	t.Config.Arcs = arc.Config{
		Replicas:     pick(rand, 3, 3, 3, 3, 3, 3, 5, 2, 1),
		ReplaceAfter: pick(rand, 500*time.Millisecond, 2*time.Second, 30*time.Second),
		ScrubEvery:   pick(rand, time.Second, 5*time.Second),
		Limits: arc.Limits{
			ArcBytes: pick[int64](rand, 100, 0, 0), SegmentBytes: pick(rand, 1<<10, 16<<10, 0),
			TailBytes: pick(rand, 1<<10, 16<<10, 0), PageBytes: pick(rand, 1, 0), Retries: pick(rand, 4, 0),
		},
	}
	t.Config.Overlay.LeafSet = pick(rand, 8, 32)
	t.Sync = pick(rand, 200*time.Microsecond, 5*time.Millisecond, 30*time.Millisecond)
	latency := pick(rand, 100*time.Microsecond, time.Millisecond, 10*time.Millisecond)
	t.Latency = func(from, to *sim.Node) time.Duration {
		return latency + time.Duration((from.Self().Lo^to.Self().Lo)%uint64(latency))
	}
	for odds := 2 + rand.IntN(4); len(t.mix) == 0; {
		for _, f := range faults {
			if rand.IntN(odds) == 0 {
				t.mix, t.Mix, t.TrueClocks = append(t.mix, f), append(t.Mix, f.name), t.TrueClocks && !f.late
			}
		}
	}
	t.Trace = t.watch
	return t
}

func pick[T any](rand *rand.Rand, from ...T) T { return from[rand.IntN(len(from))] }

// Running reports whether the faults are still on.
func (t *Trial) Running() bool { return t.Now() < t.end }

// AnyUp picks a peer that runs, or returns nil.
func (t *Trial) AnyUp() *Peer {
	if up := t.Up(); len(up) > 0 {
		return pick(t.Rand(), up...)
	}
	return nil
}

// watch holds the arcs to one leader a term.
func (t *Trial) watch(from *sim.Node, to guid.ID, message proc.Message) {
	t.Fingerprint = (t.Fingerprint ^ uint64(t.Now()) ^ from.Self().Hi ^ to.Lo) * 0x100000001b3
	if m, ok := message.(*wire.Raft); ok && len(m.Entries) > 0 {
		key := term{m.Arc, m.Generation, m.Term}
		if leader, ok := t.leaders[key]; ok && leader != m.From {
			t.violation = fmt.Errorf("arc %v has two leaders in term %d", m.Arc, m.Term)
		}
		t.leaders[key] = m.From
	}
}

func (t *Trial) inject(pace time.Duration) {
	if !t.Running() {
		return
	}
	t.whole = t.whole || len(t.Up()) == len(t.Peers) && t.checkPlacement() == nil
	for _, p := range t.Peers {
		t.redundant = t.redundant && !slices.ContainsFunc(p.Core.Arcs.Copies(), func(c wire.Copy) bool { return len(c.Descriptor.Peers()) < 3 })
	}
	if p := t.AnyUp(); p != nil {
		t.Injected++
		pick(t.Rand(), t.mix...).inject(t, p)
	}
	t.After(time.Duration(t.Rand().Int64N(int64(2*pace))), func() { t.inject(pace) })
}

// Try runs the workloads under the faults, lets the ring converge, and checks.
func (t *Trial) Try(workloads ...Workload) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("r=%d under %s: %w", t.Config.Arcs.Replicas, strings.Join(t.Mix, ", "), err)
		}
	}()
	if err := t.Grow(pick(t.Rand(), 1, 2, 3, 3, 3, 4, 5, 5, 7)); err != nil {
		return err
	}
	t.end = t.Now() + faultsLast
	var checks []func() error
	for _, w := range workloads {
		checks = append(checks, w(t))
	}
	t.inject(pick(t.Rand(), 200*time.Millisecond, 600*time.Millisecond, 2*time.Second))
	t.Run(faultsLast)
	err = t.calm()
	for _, check := range checks {
		err = errors.Join(err, check())
	}
	return errors.Join(t.violation, t.surprise(), err)
}

// calm ends the faults, and waits for the ring to converge.
func (t *Trial) calm() error {
	t.Heal()
	t.Noise = 0
	for _, p := range t.Up() {
		p.Node.Thaw()
		p.Disk.Sync, p.Disk.NoRoom = t.Sync, false
	}
	// A peer that is stopping goes down only later.
	return t.await(func() error {
		for _, p := range t.Peers {
			if !p.Up() {
				p.Start()
			}
		}
		if slices.ContainsFunc(t.Peers, func(p *Peer) bool { return p.stopping == p.Node }) {
			return errors.New("a peer never stopped")
		}
		if slices.ContainsFunc(t.Peers, func(p *Peer) bool { return p.Disk.slow() }) {
			return errors.New("a slow write never ended")
		}
		return t.checkConverged()
	}, 5*time.Minute)
}

// surprise returns the first logged error that no injected damage explains.
func (t *Trial) surprise() error {
	for _, line := range t.Errors {
		if !t.damaged || !strings.Contains(line, "damaged") {
			return errors.New(line)
		}
	}
	return nil
}
