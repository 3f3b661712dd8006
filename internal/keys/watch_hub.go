package keys

import (
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/keys/task"
	"github.com/kringle/kringle/internal/wire"
)

// hub serves all of a peer's watches of one table. It has one stream from each arc that
// they concern, and a task of its own while there are any. The zero value works.
type hub struct {
	mu      sync.Mutex
	running bool
	// rt is that of the hub's task, once it has begun.
	rt task.Runtime

	// streams covers the ring, in order.
	streams []*stream
	// prefixes concerns every stream. Each has a filter of its own for single keys.
	prefixes filter
	index    watchIndex

	// round counts the calls of confirm, and confirming holds those that wait.
	round      uint64
	confirming []*subscription
	// queuedBytes is the size of all subscriptions' queues.
	queuedBytes int
}

// filter is a small set of patterns that covers those of any number of watches.
type filter struct {
	patterns wire.Patterns
	users    []int
}

// add returns the pattern that stands for p, to be removed later.
func (f *filter) add(p wire.Pattern) wire.Pattern {
	p = f.patterns.StandIn(p)
	if i := slices.Index(f.patterns, p); i >= 0 {
		f.users[i]++
	} else {
		f.patterns, f.users = append(f.patterns, p), append(f.users, 1)
	}
	return p
}

func (f *filter) remove(p wire.Pattern) (shrunk bool) {
	i := slices.Index(f.patterns, p)
	f.users[i]--
	if f.users[i] > 0 {
		return false
	}
	f.patterns, f.users = slices.Delete(f.patterns, i, i+1), slices.Delete(f.users, i, i+1)
	return true
}

// subscribe returns a subscription that is paused, and must be closed.
func (t Task) subscribe(table wire.Table, p wire.Pattern) *subscription {
	h := &t.hubs[table]
	s := &subscription{hub: h, rt: t.rt, pattern: p, scope: scopeOf(table, p)}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.streams == nil {
		for i := range uint64(1 << placement.FoundingBits) {
			h.streams = append(h.streams, &stream{arc: wire.ArcOf(i<<(64-placement.FoundingBits), placement.FoundingBits)})
		}
	}
	h.index.add(s)
	if p.Prefix {
		s.standIn = h.prefixes.add(p)
	} else {
		h.streamsOf(s)[0].addKey(s)
	}
	h.askToConfirm(s)
	if !h.running {
		h.running = true
		t.spawn(func(t Task) { h.run(t, table) })
	}
	return s
}

// scopeOf returns the positions that a pattern's keys may have.
func scopeOf(table wire.Table, p wire.Pattern) wire.Arc {
	if p.Prefix {
		return wire.Arc{}
	}
	return wire.ArcOf(wire.Position(table, p.Key), wire.MaxBits)
}

func (s *subscription) close() {
	h := s.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	s.keepOnly(0)
	h.index.remove(s)
	s.closed = true
	streams, from := h.streamsOf(s), &h.prefixes
	if !s.pattern.Prefix {
		from = &streams[0].keys
		streams[0].watchers = without(streams[0].watchers, s)
	}
	if from.remove(s.standIn) {
		for _, st := range streams {
			st.outdated = true
		}
		h.wake()
	}
}

func without(list []*subscription, s *subscription) []*subscription {
	i := slices.Index(list, s)
	return slices.Delete(list, i, i+1)
}

func (h *hub) wake() {
	if h.rt != nil {
		h.rt.Wake()
	}
}

func (h *hub) streamAt(position uint64) int {
	return sort.Search(len(h.streams), func(i int) bool { return h.streams[i].arc.Last() >= position })
}

func (h *hub) streamsOf(s *subscription) []*stream {
	return h.streams[h.streamAt(s.scope.First()) : h.streamAt(s.scope.Last())+1]
}

// askToConfirm makes the subscription's streams poll, so that they have all writes that
// have ended by now, and their arcs follow its keys. Many subscriptions share one poll.
func (h *hub) askToConfirm(s *subscription) {
	h.round++
	if s.round == 0 {
		h.confirming = append(h.confirming, s)
	}
	s.round = h.round
	for _, st := range h.streamsOf(s) {
		st.needed = h.round
	}
	h.wake()
}

// releaseConfirmed wakes the subscriptions whose streams have all polled, or cannot.
func (h *hub) releaseConfirmed() {
	h.confirming = slices.DeleteFunc(h.confirming, func(s *subscription) bool {
		waits := slices.ContainsFunc(h.streamsOf(s), func(st *stream) bool { return st.confirmed < s.round })
		if !waits {
			s.round = 0
			s.rt.Wake()
		}
		return !waits || s.closed
	})
}

func (h *hub) run(t Task, table wire.Table) {
	d := &driver{Task: t, hub: h, table: table}
	for {
		pause, more := d.step()
		if !more || t.rt.Wait(pause) != nil {
			return
		}
	}
}

// step takes in the answers so far, and asks what is due.
func (d *driver) step() (pause time.Duration, more bool) {
	h := d.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	answers := d.answers
	d.answers = nil
	for i := range answers {
		d.take(&answers[i])
	}
	h.releaseConfirmed()
	pause, now := forever, d.Now()
	for _, st := range h.streams {
		d.advance(st, now)
		if st.retryAt > now {
			pause = min(pause, st.retryAt-now)
		}
	}
	h.rt, h.running = d.rt, len(h.index.list) > 0
	if !h.running {
		h.rt = nil
	}
	return pause, h.running
}
