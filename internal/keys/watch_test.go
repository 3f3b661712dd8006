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
			m.fail(wire.Unavailable, func(op wire.Op) bool { return op.Watch != nil && round == 1 })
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
	m.fail(wire.Busy, func(op wire.Op) bool { return op.Watch != nil })
	m.run(func(task Task) {
		m.trimmed = m.put(task, "k", nil)
		m.meddle = nil
		_ = task.Sleep(time.Second)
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
