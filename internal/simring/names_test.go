package simring_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/keys/simtask"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// lister runs listings on one peer, and counts what they ask of the arcs.
type lister struct {
	*testing.T
	ring  *simring.Ring
	tasks *simtask.Scheduler[keys.Task]
	// pages and items count the answers, and most is the most operations under way at once.
	pages, items, underWay, most int
}

func newLister(t *testing.T, r *simring.Ring) *lister {
	l, p := &lister{T: t, ring: r}, r.Up()[0]
	l.tasks = simtask.New(p.Node, func(op wire.Op, done func(wire.Result)) {
		l.underWay++
		l.most = max(l.most, l.underWay)
		p.Core.Arcs.Do(op, func(result wire.Result) {
			l.pages, l.items, l.underWay = l.pages+1, l.items+len(result.Items), l.underWay-1
			done(result)
		})
	}, keys.Tasks(kv.MaxInline))
	t.Cleanup(l.tasks.Close)
	return l
}

func (l *lister) run(f func(keys.Task)) {
	l.Helper()
	ended := false
	l.tasks.Go(func(task keys.Task) {
		f(task)
		ended = true
	})
	if !l.ring.RunUntil(func() bool { return ended }, 10*time.Minute) {
		l.Fatal("the task never ended")
	}
}

func (l *lister) expect(r kv.Range, want ...string) (items []kv.Item) {
	l.Helper()
	var names []string
	var failed error
	l.run(func(task keys.Task) {
		for item, err := range task.Range(r) {
			items, names, failed = append(items, item), append(names, item.Key), err
		}
	})
	if failed != nil || !slices.Equal(names, want) {
		l.Fatalf("%+v lists %d keys, not %d (%v): %.300q", r, len(names), len(want), failed, fmt.Sprint(names))
	}
	return items
}

// filledNames returns the keys that fill puts, sorted.
func filledNames(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint("key", i))
	}
	slices.Sort(names)
	return names
}

func TestRangeKeepsToItsBounds(t *testing.T) {
	r := ringOf(t, 1, small)
	names := []string{"a", "a\x00", "a/1", "a/2", "a\xff", "a\xff\xff", "b", "\xff", "\xff\xff"}
	for _, name := range names {
		expect(t, r.Up()[0], put(name, ""), wire.OK)
	}
	l := newLister(t, r)
	l.expect(kv.Range{}, names...)
	l.expect(kv.Range{Prefix: "a"}, names[:6]...)
	l.expect(kv.Range{Prefix: "a\xff"}, names[4:6]...)
	l.expect(kv.Range{Prefix: "\xff"}, names[7:]...)
	l.expect(kv.Range{After: "a", Limit: 2}, names[1:3]...)
	l.expect(kv.Range{Prefix: "a/", From: "a", Before: "a/2"}, "a/1")
	l.expect(kv.Range{Prefix: "a", From: "b"})
	l.expect(kv.Range{From: "b", Before: "a"})
	l.expect(kv.Range{After: strings.Repeat("\xff", kv.MaxKey)})
}

func TestRangeGivesValuesThatAreLongerThanAPage(t *testing.T) {
	r := ringOf(t, 3, small)
	values := []string{"", "short", strings.Repeat("x", 500), strings.Repeat("y", 5000)}
	for i, value := range values {
		expect(t, r.Up()[0], put(fmt.Sprint(i), value), wire.OK)
	}
	for i, item := range newLister(t, r).expect(kv.Range{Values: true}, "0", "1", "2", "3") {
		if item.Value == nil || !bytes.Equal(item.Value, []byte(values[i])) || item.Size != int64(len(values[i])) {
			t.Errorf("%s has %d bytes, and size %d", item.Key, len(item.Value), item.Size)
		}
	}
}

func TestRangeAsksAllArcsAtOnceForLittleMoreThanItsLimit(t *testing.T) {
	r := ringOf(t, 1, arc.Config{})
	fill(t, r, r.Up()[0], 3000, "")
	l := newLister(t, r)
	l.expect(kv.Range{Limit: 50}, filledNames(3000)[:50]...)
	if l.most < 16 || l.pages > 32 || l.items > 250 {
		t.Fatalf("%d pages brought %d keys, and at most %d were asked for at once", l.pages, l.items, l.most)
	}
}

func TestListOfAllKeysAsksSmallArcsTogether(t *testing.T) {
	r := ringOf(t, 1, arc.Config{})
	fill(t, r, r.Up()[0], 100, "")
	l := newLister(t, r)
	var listed []string
	l.run(func(task keys.Task) {
		for entry, err := range task.List("") {
			if err != nil {
				t.Error(err)
			}
			listed = append(listed, entry.Key)
		}
	})
	slices.Sort(listed)
	if !slices.Equal(listed, filledNames(100)) || l.pages != 16 || l.most < 15 {
		t.Fatalf("%d pages, at most %d at once, brought %q", l.pages, l.most, listed)
	}
}

func TestRangeGoesOnThroughSplitsAndMovesWhichLeaveNoNameBehind(t *testing.T) {
	r := ringOf(t, 3, small)
	fill(t, r, r.Up()[0], 900, "")
	l, grown := newLister(t, r), false
	var names []string
	l.tasks.Go(func(task keys.Task) {
		for item, err := range task.Range(kv.Range{Values: true}) {
			if err != nil || string(item.Value) != item.Key {
				t.Errorf("%s is %q: %v", item.Key, item.Value, err)
			}
			names = append(names, item.Key)
			for len(names) == 10 && !grown && task.Sleep(time.Second) == nil {
			}
		}
	})
	r.RunUntil(func() bool { return len(names) == 10 }, time.Minute)
	must(t, r.Grow(7))
	grown = true
	r.RunUntil(func() bool { return len(names) >= 900 }, time.Minute)
	if !slices.Equal(names, filledNames(900)) {
		t.Fatalf("%d keys were listed", len(names))
	}
	exact := func() bool { return countStored(r, "n") == 3*900 }
	if !r.RunUntil(exact, time.Minute) {
		t.Fatalf("the peers hold %d names for 900 keys", countStored(r, "n"))
	}
}

func TestRangeAsksOnceForEachArcThoughSomeAreFarNarrower(t *testing.T) {
	r := ringOf(t, 1, arc.Config{Limits: arc.Limits{ArcBytes: 1000}})
	p := r.Up()[0]
	expect(t, p, put("large", strings.Repeat("x", 2000)), wire.OK)
	narrow := func(c wire.Copy) bool { return c.Descriptor.Arc.Bits >= 20 }
	if !r.RunUntil(func() bool { return countCopies(narrow, p) > 0 }, 5*time.Minute) {
		t.Fatal("no arc has become narrow")
	}
	l := newLister(t, r)
	l.expect(kv.Range{}, "large")
	if arcs := len(p.Core.Arcs.Copies()); l.pages > arcs {
		t.Fatalf("%d pages were read of %d arcs", l.pages, arcs)
	}
}

func TestOldPeersRefuseARangeAndStillListAPrefix(t *testing.T) {
	r := oldRing(t, 3)
	fill(t, r, r.Peers[0], 100, "")
	restartAt(t, r, r.Peers[0], machine.Latest)
	must(t, r.Settle(time.Minute))
	var refusal error
	var listed []string
	newLister(t, r).run(func(task keys.Task) {
		for _, err := range task.Range(kv.Range{}) {
			refusal = err
		}
		for entry, err := range task.List("key") {
			if err != nil {
				t.Error(err)
			}
			listed = append(listed, entry.Key)
		}
	})
	slices.Sort(listed)
	if !errors.Is(refusal, kv.ErrTooNew) || !slices.Equal(listed, filledNames(100)) {
		t.Fatalf("the range ended with %v, and the list has %q", refusal, listed)
	}
}

// countStored counts the keys with a first byte on all disks.
func countStored(r *simring.Ring, tag string) (n int) {
	for _, p := range r.Up() {
		view := p.Disk.View()
		_ = view.Scan(tag, string(tag[0]+1), store.KeyOnly, func(string, store.Value) bool {
			n++
			return true
		})
		view.Close()
	}
	return n
}

func TestRemovePrefixSaysWhetherItWasAtomic(t *testing.T) {
	// Few keys fill a transaction if they are long.
	const tooMany = kv.MaxTxnBytes/kv.MaxKey + 1
	r := ringOf(t, 1, arc.Config{})
	long := func(key string) wire.Op { return put(key+strings.Repeat(".", kv.MaxKey-len(key)), "") }
	all(t, r, r.Up()[0], tooMany+111, long, func(string, wire.Result) bool { return true })
	expect(t, r.Up()[0], put("kez", "stays"), wire.OK)
	l := newLister(t, r)
	try := func(prefix string, o kv.RemoveOptions, want kv.Removal, failure error) {
		l.run(func(task keys.Task) {
			if got, err := task.RemovePrefix(prefix, o); got != want || !errors.Is(err, failure) {
				t.Errorf("removing %q with %+v gave %+v: %v", prefix, o, got, err)
			}
		})
	}
	try("", kv.RemoveOptions{}, kv.Removal{}, kv.ErrInvalid)
	try("none", kv.RemoveOptions{}, kv.Removal{Atomic: true}, nil)
	try("key11", kv.RemoveOptions{Atomic: true}, kv.Removal{Keys: 111, Atomic: true}, nil)
	try("key", kv.RemoveOptions{Atomic: true}, kv.Removal{}, kv.ErrTooLarge)
	try("key", kv.RemoveOptions{}, kv.Removal{Keys: tooMany}, nil)
	try("kez", kv.RemoveOptions{Below: true}, kv.Removal{Atomic: true}, nil)
	l.expect(kv.Range{}, "kez")
	try("", kv.RemoveOptions{All: true}, kv.Removal{Keys: 1, Atomic: true}, nil)
	l.expect(kv.Range{})
}
