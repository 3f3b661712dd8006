package keys

import (
	"errors"
	"iter"
	"slices"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	// catchUpWindow is the number of arcs that a watch asks for their past at once.
	catchUpWindow = 8
	// catchUpBytes is shared out as the pages of the watches that catch up.
	catchUpBytes = 32 << 20
	minPageBytes = 4 << 10
)

// catchUp reports the changes from the watch's place up to a cursor, an arc at a time.
func (w *watcher) catchUp(to cursor) error {
	w.catchingUp.Add(1)
	defer w.catchingUp.Add(-1)
	at := w.at.cursor().along(to)
	target := func(m arcMark) kv.Version { return to.at(m.arc.First()).version }
	if slices.ContainsFunc(at, func(m arcMark) bool { return m.version > target(m) }) {
		return errGap // The ring has gone back in time.
	}
	// Most arcs have little to tell, so the first pages of the next ones are asked for early.
	ahead := map[wire.Arc]*call{}
	for i := 0; i < len(at); {
		m := at[i]
		if m.version >= target(m) {
			i++
			continue
		}
		for _, next := range at[i+1 : min(len(at), i+catchUpWindow)] {
			if ahead[next.arc] == nil && next.version < target(next) {
				ahead[next.arc] = w.askPast(next, catchUpWindow)
			}
		}
		c := ahead[m.arc]
		delete(ahead, m.arc)
		if c == nil {
			c = w.askPast(m, 1)
		}
		r, err := w.outwait(c)
		if err != nil {
			return err
		}
		if r.Arc.Bits > m.arc.Bits {
			at = slices.Replace(at, i, i+1, m.cut(r.Arc.Bits)...)
			continue
		}
		if err := w.reportPast(&r, at, i, target(m)); err != nil {
			return err
		}
		at[i].version = min(r.Version, target(m))
	}
	w.at = placeAt(to)
	return nil
}

func (m arcMark) cut(bits uint8) (parts []arcMark) {
	for _, a := range cutArc(m.arc, bits) {
		parts = append(parts, arcMark{a, m.version})
	}
	return parts
}

// askPast asks for the changes after a mark, in a page that is one of so many.
func (w *watcher) askPast(m arcMark, pages int64) *call {
	size := max(minPageBytes, catchUpBytes/w.catchingUp.Load()/pages)
	return w.start(wire.Op{
		Op: kv.Op{Kind: wire.Poll, Version: m.version}, Table: w.table, From: m.arc.First(),
		Watch: &wire.Watch{Within: m.arc, Report: wire.Patterns{w.pattern.Short()}, PageBytes: uint32(size)},
	})
}

// outwait is insist that, in a watch that is established, goes on through any outage.
func (w *watcher) outwait(c *call) (wire.Result, error) {
	for ; ; c = w.start(c.op) {
		r, err := w.insist(c)
		if !w.outage(err) {
			return r, err
		}
		if err := w.Sleep(repollPause); err != nil {
			return r, interrupted(false, err)
		}
	}
}

// outage reports a failure that the watch waits out.
func (w *watcher) outage(err error) bool {
	var f *failure
	return w.established && errors.As(err, &f) && !hopeless(f.status)
}

// reportPast reports a page of the changes at at[i], up to a version.
func (w *watcher) reportPast(page *wire.Result, at cursor, i int, upTo kv.Version) error {
	if page.Gap || !page.More && page.Version < upTo {
		return errGap
	}
	for j := range page.Items {
		item := &page.Items[j]
		if item.Version > upTo || !w.pattern.Matches(item.Key) {
			continue
		}
		w.at = &place{base: at, index: i, version: item.Version}
		if err := w.emit(eventOf(item)); err != nil {
			return err
		}
	}
	return nil
}

// list reports the keys that exist, and then Watching. The hub must have been confirmed.
//
// A listing is not of one moment. So it reports only the keys that have not changed since
// it began, and leaves the others to their changes. Nothing is missed or told twice.
func (w *watcher) list() error {
	began := w.sub.restart(false)
	w.at, w.listing = placeAt(began), true
	for e, err := range w.existing() {
		if w.outage(err) {
			if err := w.Sleep(repollPause); err != nil {
				return interrupted(false, err)
			}
			if err := w.confirm(); err != nil {
				return err
			}
			return errGap
		}
		if err == nil && e.Version <= began.at(wire.Position(w.table, e.Key)).version {
			err = w.emit(e)
		}
		if err != nil {
			return err
		}
	}
	if err := w.confirm(); err != nil {
		return err
	}
	if err := w.catchUp(w.sub.restart(true)); err != nil {
		return err
	}
	return w.announce()
}

// existing yields a Present event for each of the watch's keys. An error comes last.
func (w *watcher) existing() iter.Seq2[kv.Event, error] {
	return func(yield func(kv.Event, error) bool) {
		switch {
		case !w.Prefix:
			r, err := w.repeat(wire.Op{Op: kv.Op{Kind: kv.Get, Key: w.pattern.Key}, Table: w.table})
			if !errors.Is(err, kv.ErrNotFound) {
				yield(presentOf(&wire.Item{Key: w.pattern.Key, Value: r.Value, Size: r.Size, Version: r.Version, Manifest: r.Manifest}), err)
			}
		case w.table != wire.Users:
			yield(kv.Event{}, invalid("only users' keys can be listed by a watch; watch one name, or leave the listing out"))
		default:
			for item, err := range w.Range(kv.Range{Prefix: w.pattern.Key, Values: true}) {
				if !yield(presentOf(&wire.Item{Key: item.Key, Value: item.Value, Size: item.Size, Version: item.Version}), err) {
					return
				}
			}
		}
	}
}

func presentOf(item *wire.Item) kv.Event {
	e := eventOf(item)
	e.Kind = kv.Present
	return e
}
