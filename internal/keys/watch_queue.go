package keys

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/kringle/kringle/internal/keys/task"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	// A subscription is paused when it has maxQueueBytes waiting, or when it is among the
	// largest while all have maxQueuedBytes. Its watch then reads on from the arcs.
	maxQueueBytes  = 4 << 20
	maxQueuedBytes = 64 << 20
	// takeBytes bounds what a watch takes from its queue at once.
	takeBytes = 16 << 10

	changeOverhead = 256
	pointerBytes   = 8
	markBytes      = 24
)

// subscription is one watch's end of a hub, whose lock guards it.
type subscription struct {
	hub *hub
	// rt is that of the watch's task.
	rt               task.Runtime
	pattern, standIn wire.Pattern
	scope            wire.Arc
	// round is the hub's round that it waits for, or 0.
	round uint64
	// flowing says that it gets changes, and has missed none since resume.
	flowing, closed bool
	queue           []*change
	bytes           int
	failure         error
}

// change is an event that any number of queues share.
type change struct {
	event kv.Event
	// after is the place just after it. That of a single key is its version alone.
	after         place
	bytes, queues int
}

// dispatch hands a stream's next changes to the subscriptions that they match.
func (h *hub) dispatch(st *stream, items []wire.Item) {
	var base cursor
	index := h.streamAt(st.arc.First())
	for i := range items {
		var c *change
		for s := range h.index.matching(items[i].Key) {
			if !s.flowing {
				continue
			}
			if base == nil && s.pattern.Prefix {
				base = h.cursorOf(s)
			}
			if c == nil {
				c = &change{event: eventOf(&items[i]), after: place{index: index, version: items[i].Version}}
				c.event.Value = bytes.Clone(c.event.Value) // Or it would keep its whole message in memory.
				c.bytes = changeOverhead + len(c.event.Key) + len(c.event.Value) + len(h.streams)*(4+markBytes/len(items))
			}
			c.after.base = base
			s.push(c)
		}
		if h.queuedBytes > maxQueuedBytes {
			h.shed()
		}
	}
}

func (s *subscription) push(c *change) {
	if len(s.queue) == 0 {
		s.rt.Wake()
	}
	if c.queues == 0 {
		s.hub.queuedBytes += c.bytes
	}
	c.queues++
	s.hub.queuedBytes += pointerBytes
	s.queue, s.bytes = append(s.queue, c), s.bytes+c.bytes
	if s.bytes > maxQueueBytes {
		s.overflow()
	}
}

func (s *subscription) release(changes []*change) {
	for _, c := range changes {
		c.queues--
		if c.queues == 0 {
			s.hub.queuedBytes -= c.bytes
		}
		s.hub.queuedBytes -= pointerBytes
		s.bytes -= c.bytes
	}
}

func (s *subscription) keepOnly(n int) {
	s.release(s.queue[n:])
	s.queue = slices.Clone(s.queue[:n])
}

// overflow keeps the first change, since the watch's own place may be much older.
func (s *subscription) overflow() {
	s.keepOnly(1)
	s.flowing = false
}

// shed pauses the subscriptions that are furthest behind, until half the room is free.
func (h *hub) shed() {
	behind := slices.DeleteFunc(h.index.all(), func(s *subscription) bool { return len(s.queue) == 0 })
	slices.SortStableFunc(behind, func(a, b *subscription) int { return cmp.Compare(b.bytes, a.bytes) })
	for _, s := range behind {
		if h.queuedBytes <= maxQueuedBytes/2 {
			return
		}
		first := s.queue[0]
		s.overflow()
		if first.bytes > takeBytes {
			s.keepOnly(0)
		}
	}
}

// concerned returns the subscriptions that a stream serves.
func (h *hub) concerned(st *stream) []*subscription {
	return slices.DeleteFunc(h.index.all(), func(s *subscription) bool { return !s.scope.Overlaps(st.arc) })
}

// pauseAll pauses a stream's subscriptions, and tells each how far it has come.
func (h *hub) pauseAll(st *stream) {
	var whole *change
	for _, s := range h.concerned(st) {
		switch {
		case !s.flowing:
		case s.pattern.Prefix:
			if whole == nil {
				whole = h.progressOf(s)
			}
			s.push(whole)
		default:
			s.push(h.progressOf(s))
		}
		s.flowing = false
	}
}

func (h *hub) progressOf(s *subscription) *change {
	c := h.cursorOf(s)
	return &change{event: kv.Event{Kind: kv.Progress}, after: place{base: c, version: c[0].version}, bytes: changeOverhead}
}

func (h *hub) failAll(st *stream) {
	for _, s := range h.concerned(st) {
		s.failure = st.failure
		s.rt.Wake()
	}
}

func (h *hub) cursorOf(s *subscription) cursor {
	streams := h.streamsOf(s)
	if !s.pattern.Prefix {
		return cursor{{s.scope, streams[0].reached()}}
	}
	c := make(cursor, len(streams))
	for i, st := range streams {
		c[i] = arcMark{st.arc, st.reached()}
	}
	return c
}

// locked runs f under the hub's lock.
func (s *subscription) locked(f func()) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	f()
}

// take returns the next changes. With progress, an empty queue yields the present place.
// If there are none, it says whether more will come.
func (s *subscription) take(progress bool) (changes []*change, flowing bool, err error) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if progress && s.flowing && len(s.queue) == 0 {
		return []*change{s.hub.progressOf(s)}, true, s.failure
	}
	n := 0
	for size := 0; n < len(s.queue) && size < takeBytes; n++ {
		size += s.queue[n].bytes
	}
	changes = slices.Clone(s.queue[:n])
	s.release(changes)
	clear(s.queue[:n])
	s.queue = s.queue[n:]
	if len(s.queue) == 0 {
		s.queue = nil
	}
	return changes, s.flowing, s.failure
}

// restart empties the queue and returns the hub's cursor. With flow, the queue gets all
// changes after that.
func (s *subscription) restart(flow bool) cursor {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.keepOnly(0)
	s.flowing = flow
	return s.hub.cursorOf(s)
}
