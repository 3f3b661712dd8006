package keys

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	// firstFence is the longest that writers wait, even if the exporter dies. Only a ring too
	// slow or too far apart for that gets longer ones, after shortTries attempts.
	firstFence = 150 * time.Millisecond
	shortTries = 3
	// pinTries attempts are made, or as many as fit in the usual patience.
	pinTries = 8
	// arcWindow is how many arcs are asked at once.
	arcWindow = 4096

	keyByKeyAdvice = "`peer export --key-by-key` saves each key as it is when its turn comes"
)

var (
	errMoved = fmt.Errorf("%w: the ring's arcs did not all pause at once, as it is overloaded or changing; try again, and see `peer status --ring`",
		kv.ErrUnavailable)
	errMayNotFence = fmt.Errorf("%w: the keys kept changing, and a read-only guest may not pause writers; export on another peer, or %s",
		kv.ErrUnavailable, keyByKeyAdvice)
)

// arcState is an arc's answer to a PinArc or a CheckArc.
type arcState struct {
	arc     wire.Arc
	version kv.Version
	holder  guid.ID
}

// moment is a view of each arc, in the order of their positions, all true at one time.
type moment struct {
	id   uint64
	arcs []arcState
}

// pinMoment makes attempts until no arc has changed between its pin and its check.
func (t Task) pinMoment() (*moment, error) {
	var arcs []arcState
	for i := range uint64(1 << placement.FoundingBits) {
		arcs = append(arcs, arcState{arc: wire.ArcOf(i<<(64-placement.FoundingBits), placement.FoundingBits)})
	}
	fence := firstFence
	for tries, end := 1, t.Now()+patience; ; tries++ {
		// No writer waits while the arcs are found, and their leaders woken or elected.
		found, err := t.askArcs(arcs, wire.CheckArc, wire.Pin{})
		if err != nil {
			return nil, explainTooNew(err)
		}
		arcs = found
		m, err := t.tryPinning(arcs, fence)
		switch {
		case err == nil:
			return m, nil
		case errors.Is(err, kv.ErrDenied) && fence > 0:
			fence = 0
		case !errors.Is(err, errMoved):
			return nil, explainTooNew(err)
		case t.Now() >= end && fence == 0:
			return nil, errMayNotFence
		case t.Now() >= end && tries >= pinTries:
			return nil, err
		}
		// Writers have the ring for longer than they have waited.
		if err := t.Sleep(max(2*fence, retryPause)); err != nil {
			return nil, interrupted(false, err)
		}
		if tries >= shortTries {
			fence = min(2*fence, wire.MaxFence)
		}
	}
}

func explainTooNew(err error) error {
	if f, ok := errors.AsType[*failure](err); ok && f.status == wire.TooNew {
		return fmt.Errorf("%w; until then no export is of one moment, but %s", err, keyByKeyAdvice)
	}
	return err
}

func (t Task) tryPinning(arcs []arcState, fence time.Duration) (*moment, error) {
	m := &moment{id: t.rt.Random()}
	var err error
	m.arcs, err = t.askArcs(arcs, wire.PinArc, wire.Pin{ID: m.id, Fence: fence})
	// This lifts the fences, so it follows a failure too.
	checked, unchecked := t.askArcs(m.arcs, wire.CheckArc, wire.Pin{ID: m.id})
	switch {
	case err != nil:
	case unchecked != nil:
		err = unchecked
	case !m.tiles() || !slices.EqualFunc(m.arcs, checked, func(a, b arcState) bool { return a.arc == b.arc && a.version == b.version }):
		err = errMoved
	default:
		return m, nil
	}
	t.tellHolders(m, wire.Unpin)
	return nil, err
}

// tiles reports that each position has one view. A recovery can replace arcs by a wider one.
func (m *moment) tiles() bool {
	next := uint64(0)
	for i, s := range m.arcs {
		if s.arc.First() != next || i > 0 && next == 0 {
			return false
		}
		next = s.arc.Last() + 1
	}
	return next == 0
}

// askArcs asks all at once, and then the other parts of any that has split. It returns the
// answers in order, with an error too.
func (t Task) askArcs(arcs []arcState, kind kv.Kind, pin wire.Pin) (answers []arcState, failed error) {
	arcs = slices.Clone(arcs)
	var calls pipeline
	for i := 0; i < len(arcs); i++ {
		for next := i + len(calls); next < len(arcs) && len(calls) < arcWindow && failed == nil; next++ {
			calls.push(t.start(wire.Op{Op: kv.Op{Kind: kind}, From: arcs[next].arc.First(), Pin: &pin}))
		}
		if len(calls) == 0 {
			break
		}
		r, err := t.insist(calls.pop())
		if err != nil {
			failed = err
			continue
		}
		answers = append(answers, arcState{r.Arc, r.Version, r.Holder})
		for bits := r.Arc.Bits; bits > arcs[i].arc.Bits; bits-- {
			arcs = append(arcs, arcState{arc: wire.ArcOf(r.Arc.Prefix, bits-1).Halves()[1]})
		}
	}
	slices.SortFunc(answers, func(a, b arcState) int { return a.arc.Compare(b.arc) })
	return slices.Compact(answers), failed
}

// tellHolders sends a KeepPins or an Unpin. It waits for no answer: a holder that misses
// them lets the lease run out.
func (t Task) tellHolders(m *moment, kind kv.Kind) {
	told := map[guid.ID]bool{}
	for _, s := range m.arcs {
		if !told[s.holder] {
			told[s.holder] = true
			t.start(m.at(s, wire.Op{Op: kv.Op{Kind: kind}, From: s.arc.First()}))
		}
	}
}

// at addresses an operation to the holder of a view.
func (m *moment) at(s arcState, op wire.Op) wire.Op {
	op.Stale, op.Peer, op.Pin = true, s.holder, &wire.Pin{ID: m.id, Arc: s.arc, Version: s.version}
	return op
}
