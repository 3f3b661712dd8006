package keys

import (
	"iter"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	// firstArcs is the number of arcs that a ring starts with.
	firstArcs = 16
	// maxPolls bounds the watches of a peer. One of a prefix counts firstArcs times.
	maxPolls    = 4096
	repollPause = 250 * time.Millisecond
)

// span is a watched range of positions, which lies in one arc until that splits.
type span struct {
	first, last uint64
	// version is that of the last change seen, or 0 before the first answer.
	version kv.Version
	// unmapped says that the span may cover many arcs. It is asked for its extent
	// first, or each arc would be found only when the last one's poll timed out.
	unmapped bool
}

type answer struct {
	span
	wire.Result
}

// watcher has one poll under way for each span, and asks again only once the
// answer is consumed. So a slow consumer costs no memory: it meets a gap.
type watcher struct {
	Task
	op      wire.Op
	answers []answer
	// failed holds the spans to ask again at retryAt.
	failed  []span
	retryAt time.Duration
}

// Watch implements kv.Store's Watch.
func (t Task) Watch(key string, prefix bool) iter.Seq2[kv.Event, error] {
	return func(yield func(kv.Event, error) bool) {
		w := &watcher{Task: t, op: wire.Op{Op: kv.Op{Kind: wire.Poll, Key: key}, Prefix: prefix}}
		if err := w.run(func(e kv.Event) bool { return yield(e, nil) }); err != nil {
			yield(kv.Event{}, err)
		}
	}
}

func (w *watcher) run(emit func(kv.Event) bool) error {
	spans, err := w.firstSpans()
	if err != nil {
		return err
	}
	weight := int64(len(spans))
	if err := w.polls.take(weight); err != nil {
		return err
	}
	defer w.polls.give(weight)
	if spans, err = w.establish(spans); err != nil || !emit(kv.Event{Kind: kv.Watching}) {
		return err
	}
	for _, s := range spans {
		w.poll(s)
	}
	for {
		a, err := w.next()
		if err != nil {
			return err
		}
		if rest, split := a.narrow(a.Last); split {
			w.poll(rest)
		}
		if !a.unmapped {
			if !a.report(emit) {
				return nil
			}
			a.version = a.Version
		}
		a.unmapped = false
		w.poll(a.span)
	}
}

func (w *watcher) firstSpans() ([]span, error) {
	if !w.op.Prefix {
		at := wire.Position(wire.Users, w.op.Key)
		return []span{{first: at, last: at}}, checkKey("key", w.op.Key)
	}
	const width = 1 << 64 / firstArcs
	spans := make([]span, firstArcs)
	for i := range spans {
		spans[i] = span{first: uint64(i) * width, last: uint64(i)*width + width - 1}
	}
	return spans, checkLength("prefix", w.op.Key)
}

// narrow cuts s off where its arc ends, and returns what lies beyond.
func (s *span) narrow(last uint64) (rest span, split bool) {
	if last >= s.last || last < s.first {
		return span{}, false
	}
	rest, s.last = span{last + 1, s.last, s.version, true}, last
	return rest, true
}

func (w *watcher) opFor(s span) wire.Op {
	op := w.op
	if op.From = s.first; !s.unmapped {
		op.Version = s.version
	}
	return op
}

// establish finds the arcs that make up spans, and each one's present version.
func (w *watcher) establish(spans []span) ([]span, error) {
	var asked pipeline
	for _, s := range spans {
		asked.push(w.start(w.opFor(s)))
	}
	for i := 0; i < len(spans); i++ {
		r, err := w.insist(asked.pop())
		if err != nil {
			return nil, err
		}
		if rest, split := spans[i].narrow(r.Last); split {
			spans = append(spans, rest)
			asked.push(w.start(w.opFor(rest)))
		}
		spans[i].version, spans[i].unmapped = r.Version, false
	}
	return spans, nil
}

func (w *watcher) poll(s span) {
	w.rt.Start(w.opFor(s), func(r wire.Result) { w.answers = append(w.answers, answer{s, r}) })
}

// next returns the next good answer, and meanwhile repeats polls that failed.
func (w *watcher) next() (answer, error) {
	for {
		if len(w.failed) > 0 && w.Now() >= w.retryAt {
			for _, s := range w.failed {
				w.poll(s)
			}
			w.failed = nil
		}
		if len(w.answers) == 0 {
			limit := forever
			if len(w.failed) > 0 {
				limit = w.retryAt - w.Now()
			}
			if err := w.rt.Wait(limit); err != nil {
				return answer{}, interrupted(false, err)
			}
			continue
		}
		a := w.answers[0]
		w.answers[0], w.answers = answer{}, w.answers[1:]
		if !passing(a.Status) {
			return a, failureOf(w.op.Key, &a.Result)
		}
		if len(w.failed) == 0 {
			w.retryAt = w.Now() + repollPause
		}
		w.failed = append(w.failed, a.span)
	}
}

func (a *answer) report(emit func(kv.Event) bool) bool {
	if a.Gap && !emit(kv.Event{Kind: kv.Gap}) {
		return false
	}
	for i := range a.Items {
		item := &a.Items[i]
		// A replica that has yet to apply a split answers for both halves.
		if at := wire.Position(wire.Users, item.Key); at >= a.first && at <= a.last && !emit(eventOf(item)) {
			return false
		}
	}
	return true
}

func eventOf(item *wire.Item) kv.Event {
	e := kv.Event{Key: item.Key, Version: item.Version}
	switch item.Change {
	case wire.Removed:
		e.Kind = kv.Removed
	case wire.Expired:
		e.Kind = kv.Expired
	default:
		e.Kind, e.Size = kv.Written, sizeOf(item)
		if !item.Manifest {
			e.Value = item.Value
		}
	}
	return e
}
