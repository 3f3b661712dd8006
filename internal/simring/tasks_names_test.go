package simring_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const notYet = time.Duration(math.MaxInt64)

// lifetime is what is known of a key that is created once and removed at most once.
type lifetime struct {
	key string
	// It may exist from born to gone, and surely does from created to doomed.
	born, created, doomed, gone time.Duration
}

// sortedLists checks listings while keys come and go: alone, in transactions, and by prefix.
type sortedLists struct {
	*tasks
	lives []*lifetime
	// removing holds the prefixes whose removal is under way, or died with its peer.
	removing []string
}

func (t *tasks) names() func() error {
	w := &sortedLists{tasks: t}
	t.every(600*time.Millisecond, w.create)
	t.every(5*time.Second, w.remove)
	t.every(4*time.Second, func(_ *simring.Peer, task keys.Task) { _ = w.list(task, w.drawRange()) })
	return func() error {
		return w.run(func(task keys.Task) error {
			err := w.list(task, kv.Range{Prefix: "names/", Values: true})
			if errors.Is(err, kv.ErrTooNew) {
				return nil
			}
			return err
		})
	}
}

func (w *sortedLists) folder() string { return fmt.Sprintf("names/%c/", 'a'+w.Rand().IntN(6)) }

func valueOfName(key string) []byte { return []byte(strings.ToUpper(key)) }

func (w *sortedLists) create(_ *simring.Peer, task keys.Task) {
	var txn kv.Txn
	for range pickOf(w.tasks, 1, 1, 1, 3) {
		key := fmt.Sprint(w.folder(), len(w.lives))
		w.lives = append(w.lives, &lifetime{key, w.Now(), notYet, notYet, notYet})
		txn.Then = append(txn.Then, kv.Op{Kind: kv.Put, Key: key, Value: valueOfName(key)})
	}
	lives := w.lives[len(w.lives)-len(txn.Then):]
	var err error
	if len(lives) == 1 {
		_, err = task.Do(txn.Then[0])
	} else {
		_, err = task.Transact(txn)
	}
	for _, l := range lives {
		switch {
		case err == nil:
			l.created = w.Now()
		case !errors.Is(err, kv.ErrUnknown):
			l.born = notYet
		}
	}
	// What is acknowledged must show at once, though its intents may not be resolved yet.
	if err == nil && len(lives) > 1 && w.Rand().IntN(3) == 0 {
		_ = w.list(task, kv.Range{From: lives[0].key, Before: "names0", Limit: 1})
	}
}

func (w *sortedLists) remove(_ *simring.Peer, task keys.Task) {
	prefix, began := fmt.Sprint(w.folder(), 1+w.Rand().IntN(3)), w.Now()
	// Keys that are created while it runs may go too, so it must be known until it ends.
	w.removing = append(w.removing, prefix)
	removal, err := task.RemovePrefix(prefix, kv.RemoveOptions{})
	for _, l := range w.lives {
		if !strings.HasPrefix(l.key, prefix) {
			continue
		}
		if err == nil || errors.Is(err, kv.ErrUnknown) {
			l.doomed = min(l.doomed, began)
		}
		if err == nil && l.created < began {
			l.gone = min(l.gone, w.Now())
		}
	}
	i := slices.Index(w.removing, prefix)
	w.removing = slices.Delete(w.removing, i, i+1)
	if removal.Keys > 0 {
		w.done["prefix removal"]++
	}
}

func (w *sortedLists) drawRange() kv.Range {
	return kv.Range{
		Prefix: pickOf(w.tasks, "names/", "names/", w.folder()), From: pickOf(w.tasks, "", w.folder()),
		Before: pickOf(w.tasks, "", "", w.folder()), Limit: pickOf(w.tasks, 0, 0, 3, 10), Values: w.Rand().IntN(2) == 0,
	}
}

func selects(r kv.Range, key string) bool {
	return strings.HasPrefix(key, r.Prefix) && key >= r.From && (r.Before == "" || key < r.Before)
}

// list returns the listing's error. What came before that must be right too.
func (w *sortedLists) list(task keys.Task, r kv.Range) (failed error) {
	began := w.Now()
	var found []string
	for item, err := range task.Range(r) {
		failed = err
		switch {
		case err != nil:
			continue
		case !selects(r, item.Key) || len(found) > 0 && item.Key <= found[len(found)-1] || len(found) == cmp.Or(r.Limit, -1):
			w.failf("a listing of %+v gave %s after %v", r, item.Key, found)
		case r.Values && !bytes.Equal(item.Value, valueOfName(item.Key)):
			w.failf("a listing gave %s the value %q", item.Key, item.Value)
		}
		found = append(found, item.Key)
	}
	reachedEnd := failed == nil && len(found) != cmp.Or(r.Limit, -1)
	for _, l := range w.lives {
		listed := slices.Contains(found, l.key)
		covered := selects(r, l.key) && (reachedEnd || len(found) > 0 && l.key < found[len(found)-1])
		doomed := l.doomed != notYet || slices.ContainsFunc(w.removing, func(prefix string) bool { return strings.HasPrefix(l.key, prefix) })
		switch {
		case listed && (l.born == notYet || l.gone < began):
			w.failf("a listing from %v showed a key that did not exist: %+v", began, *l)
		case !listed && covered && l.created <= began && !doomed:
			w.failf("a listing from %v missed a key: %+v", began, *l)
		}
	}
	if failed == nil && len(found) > 0 {
		w.done["sorted list"]++
	}
	return failed
}

func TestKeysSearchCatchesPlantedBugsInListings(t *testing.T) {
	for bug, plant := range map[string]func(*wire.Op){
		"a read beneath intents, at any replica": func(op *wire.Op) { op.Stale = op.Stale || op.Names != nil },
		"a start that is left out": func(op *wire.Op) {
			if op.Names != nil {
				op.Names.From += "\x00"
			}
		},
	} {
		caught := false
		for seed := uint64(1); seed < 20 && !caught; seed++ {
			_, err := tryTasks(seed, map[string]int{}, plant)
			caught = err != nil && strings.Contains(err.Error(), "missed a key")
		}
		if !caught {
			t.Errorf("no seed caught %s", bug)
		}
	}
}
