package keys

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

func TestListAndScanFindEachKeyOnce(t *testing.T) {
	m := newModel(t)
	m.fail(wire.TooNew, func(op wire.Op) bool { return op.Names != nil })
	m.run(func(task Task) {
		want := map[string]int64{}
		for i := range 100 {
			want[fmt.Sprint("a/", i)] = int64(i)
			m.put(task, fmt.Sprint("a/", i), noise(i))
			m.put(task, fmt.Sprint("b/", i), nil)
		}
		var listed []kv.Entry
		found := map[string]int64{}
		for e, err := range task.List("a/") {
			if err != nil {
				t.Fatal(err)
			}
			if listed, found[e.Key] = append(listed, e), e.Size; len(listed) == 40 {
				m.bits++
			}
		}
		if len(listed) != len(want) || !maps.Equal(found, want) {
			t.Fatalf("listed %d keys: %v", len(listed), found)
		}
		var scanned []kv.Entry
		for cursor := uint64(0); ; {
			page, next, err := task.Scan("a/", cursor, 7)
			if err != nil || len(page) > 7 {
				t.Fatalf("a page of %d, %v", len(page), err)
			}
			if scanned, cursor = append(scanned, page...), next; next == 0 {
				break
			}
		}
		if !slices.Equal(scanned, listed) {
			t.Fatalf("scanned %v, listed %v", scanned, listed)
		}
	})
}

func TestListFailsRatherThanSkips(t *testing.T) {
	m := newModel(t)
	m.fail(wire.Unavailable, func(op wire.Op) bool { return op.From>>60 == 9 })
	m.run(func(task Task) {
		var last error
		for _, err := range task.List("") {
			last = err
		}
		wantError(t, last, kv.ErrUnavailable, "status --ring")
	})
}

// watch collects events in the background, from when the watch is established.
func (m *model) watch(key string, prefix bool) *[]kv.Event {
	var events []kv.Event
	m.tasks.Go(func(task Task) {
		for e, err := range task.Watch(key, prefix) {
			if err == nil {
				events = append(events, e)
			}
		}
	})
	if !m.world.RunUntil(func() bool { return len(events) > 0 }, time.Minute) || events[0].Kind != kv.Watching {
		m.Fatalf("the watch began with %v", events)
	}
	events = nil
	return &events
}

func TestWatchFollowsSplitsAndOutages(t *testing.T) {
	m := newModel(t)
	m.bits = 5
	all, one := m.watch("a/", true), m.watch("a/7", false)
	want := map[string][]kv.Version{}
	m.run(func(task Task) {
		for round := range 4 {
			m.fail(wire.Unavailable, func(op wire.Op) bool { return op.Kind == wire.Poll && round == 1 })
			for i := range 40 {
				key := fmt.Sprint("a/", i)
				want[key] = append(want[key], m.put(task, key, noise(30*round)))
				m.put(task, fmt.Sprint("b/", i), nil)
			}
			m.bits += round % 2
		}
	})
	m.world.Run(time.Second)
	got := map[string][]kv.Version{}
	for _, e := range *all {
		size := 30 * len(got[e.Key])
		if e.Kind != kv.Written || e.Size != int64(size) || size <= testInline != slices.Equal(e.Value, noise(size)) {
			t.Fatalf("got %+v for a put of %d bytes", e, size)
		}
		got[e.Key] = append(got[e.Key], e.Version)
	}
	if !maps.EqualFunc(got, want, slices.Equal) || len(*one) != 4 {
		t.Fatalf("saw %d changes of one key, and of all:\n%v\nwant\n%v", len(*one), got, want)
	}
}

func TestWatchFindsManyNewArcsAtOnce(t *testing.T) {
	m := newModel(t)
	events := m.watch("", true)
	m.bits += 5
	m.run(func(task Task) {
		for i := range 20 {
			m.put(task, fmt.Sprint(i), nil)
		}
	})
	if m.world.Run(500 * time.Millisecond); len(*events) != 20 {
		t.Fatalf("saw %d of 20 puts", len(*events))
	}
}

func TestWatchReportsGapsAndEnds(t *testing.T) {
	m := newModel(t)
	events := m.watch("k", false)
	m.fail(wire.Busy, func(op wire.Op) bool { return op.Kind == wire.Poll })
	m.run(func(task Task) {
		m.trimmed = m.put(task, "k", nil)
		m.meddle = nil
		_, _ = task.Do(kv.Op{Kind: kv.Remove, Key: "k"})
		_, _ = task.Do(kv.Op{Kind: kv.Put, Key: "k", TTL: time.Second})
	})
	m.world.Run(2 * time.Second)
	var kinds []kv.EventKind
	for _, e := range *events {
		kinds = append(kinds, e.Kind)
	}
	if want := []kv.EventKind{kv.Gap, kv.Removed, kv.Written, kv.Expired}; !slices.Equal(kinds, want) {
		t.Fatalf("got %v, want %v", kinds, want)
	}
}
