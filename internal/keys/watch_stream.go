package keys

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const repollPause = 250 * time.Millisecond

// stream is a hub's changes from one arc. A Poll finds the leader and catches up. Then
// one Await after the other brings the news.
type stream struct {
	arc wire.Arc
	// version is that up to which changes have been handed on, or 0 before the first answer.
	version kv.Version
	// watchers are the subscriptions to single keys of the arc, and keys covers them.
	watchers []*subscription
	keys     filter
	// reported covers the subscriptions that the hub's round confirmed has confirmed.
	reported          wire.Patterns
	needed, confirmed uint64

	// asked is the latest operation, until it is answered.
	asked *wire.Op
	// open says that it has asked since it was last without watches.
	open bool
	// behind asks for a Poll, and outdated for an Await with fewer patterns.
	behind, outdated bool
	// failures counts the operations in a row that have brought nothing but a failure.
	failures int
	failure  error
	retryAt  time.Duration
}

func (st *stream) addKey(s *subscription) {
	st.watchers = append(st.watchers, s)
	s.standIn = st.keys.add(s.pattern)
}

// reached returns the version up to which the stream is known to have missed nothing.
func (st *stream) reached() kv.Version {
	if st.asked != nil && st.asked.Kind == wire.Await {
		return max(st.version, kv.Version(st.asked.Watch.Quiet.Load()))
	}
	return st.version
}

// driver is the task of a hub. All its methods need the hub's lock.
type driver struct {
	Task
	hub     *hub
	table   wire.Table
	answers []answer
}

type answer struct {
	stream *stream
	op     *wire.Op
	// round is the hub's at the start of the operation.
	round uint64
	wire.Result
}

// advance starts the operation that a stream needs next, if any.
func (d *driver) advance(st *stream, now time.Duration) {
	prefixes, polling := d.hub.prefixes.patterns, st.asked != nil && st.asked.Kind == wire.Poll
	switch {
	case len(prefixes)+len(st.keys.patterns) == 0:
		if st.open {
			d.ask(st, wire.Await, wire.Watch{})
		}
		*st = stream{arc: st.arc}
	case polling || now < st.retryAt:
	case st.behind || st.confirmed < st.needed:
		// The patterns of new subscriptions have no past, and would be taken for a gap.
		d.ask(st, wire.Poll, wire.Watch{Report: st.reported, Follow: slices.Concat(prefixes, st.keys.patterns)})
	case st.asked == nil || st.outdated:
		st.reported, st.outdated = slices.Concat(prefixes, st.keys.patterns), false
		d.ask(st, wire.Await, wire.Watch{Report: st.reported, Quiet: new(atomic.Uint64)})
	}
}

func (d *driver) ask(st *stream, kind kv.Kind, w wire.Watch) {
	st.version, w.Within = st.reached(), st.arc
	op := &wire.Op{Op: kv.Op{Kind: kind, Version: st.version}, Table: d.table, From: st.arc.First(), Watch: &w}
	st.asked, st.open = op, true
	round := d.hub.round
	d.rt.Start(*op, func(r wire.Result) { d.answers = append(d.answers, answer{st, op, round, r}) })
}

func (d *driver) take(a *answer) {
	st := a.stream
	if st.asked != a.op {
		return // Another operation has taken its place.
	}
	st.version, st.asked = st.reached(), nil
	switch {
	case a.Status != wire.OK:
		d.failed(a)
		return
	case a.Arc.Bits > st.arc.Bits:
		d.hub.split(st, a.Arc.Bits)
		return
	case a.Gap:
		// Each watch finds out for itself whether its own keys have a gap.
		d.hub.pauseAll(st)
	default:
		d.hub.dispatch(st, a.Items)
	}
	st.version, st.failure = a.Version, nil
	if a.op.Kind == wire.Await {
		st.failures = 0
		return
	}
	st.behind = a.More
	if !a.More {
		st.reported, st.confirmed = a.op.Watch.Follow, a.round
	}
}

func (d *driver) failed(a *answer) {
	st, now := a.stream, d.Now()
	st.behind = true
	if a.op.Kind == wire.Poll {
		st.failure, st.retryAt = failureOf("", &a.Result), now+repollPause
		if hopeless(a.Status) {
			d.hub.failAll(st)
		}
		return
	}
	// An Await that fails is how a new leader shows. Only many in a row are a fault.
	st.failures++
	if st.failures > 2 {
		st.retryAt = now + retryPause
	}
}

// hopeless reports that a watch cannot wait a failure out.
func hopeless(s wire.Status) bool { return s == wire.Denied || s == wire.Invalid || s == wire.TooNew }

// split puts narrower streams in the place of one whose arc has proved to be several.
func (h *hub) split(whole *stream, bits uint8) {
	h.round++
	var parts []*stream
	for _, a := range cutArc(whole.arc, bits) {
		parts = append(parts, &stream{
			arc: a, version: whole.version, reported: whole.reported,
			needed: h.round, confirmed: whole.confirmed, open: true,
		})
	}
	i := h.streamAt(whole.arc.First())
	h.streams = slices.Replace(h.streams, i, i+1, parts...)
	for _, s := range whole.watchers {
		h.streamsOf(s)[0].addKey(s)
	}
}

// failureOf returns why a subscription is not confirmed.
func (h *hub) failureOf(s *subscription) (err error) {
	for _, st := range h.streamsOf(s) {
		if st.confirmed < s.round {
			err = cmp.Or(err, st.failure)
		}
	}
	return cmp.Or(err, failureOf("", &wire.Result{Status: wire.Unavailable}))
}
