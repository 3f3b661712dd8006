package keys

import (
	"errors"
	"iter"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	maxWatches    = 50_000
	progressAfter = 30 * time.Second
)

var (
	// errEnough ends a watch whose consumer wants no more, and errGap the part that has met one.
	errEnough = errors.New("the consumer has had enough")
	errGap    = errors.New("changes are missing")
)

// watches is what one peer's watches have in common.
type watches struct {
	ring guid.ID
	hubs [wire.Tables]hub
	// catchingUp counts the watches that read from the arcs by themselves.
	catchingUp atomic.Int64
}

// watcher is one watch. It gets its changes from the hub while it keeps up. What it has
// missed, before it began or while it was slow, it reads from the arcs by itself.
type watcher struct {
	Task
	kv.WatchOptions
	table   wire.Table
	pattern wire.Pattern
	seal    seal
	sub     *subscription
	yield   func(kv.Event, error) bool
	// at is the place of the last event, or nil before the first.
	at *place
	// listing says that the keys are being reported, so that no token can be resumed from.
	listing bool
	// established says that from now on it waits out outages.
	established bool
}

// Watch implements kv.Store's Watch.
func (t Task) Watch(key string, prefix bool) iter.Seq2[kv.Event, error] {
	return t.WatchWith(key, kv.WatchOptions{Prefix: prefix})
}

// WatchWith is Watch with options.
func (t Task) WatchWith(key string, o kv.WatchOptions) iter.Seq2[kv.Event, error] {
	return t.watchIn(wire.Users, key, o)
}

// watchIn watches the records of any table that is Watchable.
func (t Task) watchIn(table wire.Table, key string, o kv.WatchOptions) iter.Seq2[kv.Event, error] {
	return func(yield func(kv.Event, error) bool) {
		p := wire.Pattern{Key: key, Prefix: o.Prefix}
		w := &watcher{Task: t, WatchOptions: o, table: table, pattern: p, seal: sealOf(t.ring, table, p), yield: yield}
		if err := w.run(); !errors.Is(err, errEnough) {
			yield(kv.Event{}, err)
		}
	}
}

func (w *watcher) run() error {
	err := checkKey("key", w.pattern.Key)
	if w.Prefix {
		err = checkLength("prefix", w.pattern.Key)
	}
	var since cursor
	resumes := strings.TrimSpace(w.Since) != ""
	if err == nil && resumes {
		since, err = w.seal.open(w.Since, scopeOf(w.table, w.pattern))
	}
	if err != nil {
		return err
	}
	if err := w.watchers.take(1); err != nil {
		return err
	}
	defer w.watchers.give(1)
	w.sub = w.subscribe(w.table, w.pattern)
	defer w.sub.close()
	if err := w.awaitConfirmation(); err != nil {
		return err
	}
	for err = w.begin(since, resumes); err == nil || errors.Is(err, errGap); {
		if err == nil {
			err = w.flow()
		} else {
			err = w.passGap()
		}
	}
	return err
}

// begin reports all up to the place where the subscription flows.
func (w *watcher) begin(since cursor, resumes bool) error {
	switch {
	case since != nil:
		w.at = placeAt(since)
		if err := w.announce(); err != nil {
			return err
		}
		return w.catchUp(w.sub.restart(true))
	case resumes && w.Initial:
		return errGap
	case resumes:
		w.listing = true // The Watching must not get a token that leads past the gap.
		if err := w.emit(kv.Event{Kind: kv.Watching}); err != nil {
			return err
		}
		return errGap
	case w.Initial:
		return w.list()
	}
	w.at = placeAt(w.sub.restart(true))
	return w.announce()
}

func (w *watcher) announce() error {
	w.listing, w.established = false, true
	return w.emit(kv.Event{Kind: kv.Watching})
}

// passGap reports a gap, and goes on from the present.
func (w *watcher) passGap() error {
	w.at, w.listing, w.established = placeAt(w.sub.restart(!w.Initial)), w.Initial, true
	if err := w.emit(kv.Event{Kind: kv.Gap}); err != nil || !w.Initial {
		return err
	}
	// The hub may have yet to hear of a recovery, which the listing would show.
	if err := w.confirm(); err != nil {
		return err
	}
	return w.list()
}

func (w *watcher) emit(e kv.Event) error {
	var at encoded
	if !w.listing {
		at = w.at.encode()
	}
	e.Token = w.seal.token(at)
	if !w.yield(e, nil) {
		return errEnough
	}
	return nil
}

// confirm waits until the hub has every change whose write has ended by now.
func (w *watcher) confirm() error {
	w.sub.locked(func() { w.sub.hub.askToConfirm(w.sub) })
	return w.awaitConfirmation()
}

func (w *watcher) awaitConfirmation() (err error) {
	for s, end := w.sub, w.Now()+patience; ; {
		var confirmed bool
		limit := end - w.Now()
		if w.established {
			limit = forever
		}
		s.locked(func() {
			confirmed, err = s.round == 0, s.failure
			if !confirmed && limit <= 0 {
				err = s.hub.failureOf(s)
			}
		})
		if confirmed || err != nil {
			return err
		}
		if err := w.pause(limit); err != nil {
			return err
		}
	}
}

// flow reports the hub's changes until the subscription is paused, and then catches up.
func (w *watcher) flow() error {
	for due := w.Now() + progressAfter; ; {
		changes, flowing, err := w.sub.take(w.Progress && w.Now() >= due)
		switch {
		case err != nil:
			return err
		case len(changes) > 0:
			err, due = w.report(changes), w.Now()+progressAfter
		case !flowing:
			return w.catchUp(w.sub.restart(true))
		case w.Progress:
			err = w.pause(due - w.Now())
		default:
			err = w.pause(forever)
		}
		if err != nil {
			return err
		}
	}
}

func (w *watcher) pause(limit time.Duration) error {
	if err := w.rt.Wait(limit); err != nil {
		return interrupted(false, err)
	}
	return nil
}

func (w *watcher) report(changes []*change) error {
	// A watch that always has news must still notice that it is to stop.
	if err := w.pause(0); err != nil {
		return err
	}
	for _, c := range changes {
		before := w.at
		w.at = &c.after
		if !w.Prefix {
			w.at = placeAt(cursor{{w.sub.scope, c.after.version}})
		}
		if c.event.Kind == kv.Progress && (!w.Progress || before.encode() == w.at.encode()) {
			continue
		}
		if err := w.emit(c.event); err != nil {
			return err
		}
	}
	return nil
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
		if !item.Manifest && e.Size <= kv.MaxWatched {
			e.Value = item.Value
		}
	}
	return e
}
