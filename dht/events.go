package dht

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/overlay"
)

const (
	recentEvents = 256
	// eventBuffer is how far a reader may fall behind.
	eventBuffer = 1024
)

// events hands the ring's events to readers, and never waits for one.
type events struct {
	mu     sync.Mutex
	recent []Event
	// readers holds, for each channel, what unties it from its context.
	readers map[chan Event]func() bool
	ended   bool
}

// Events returns the events that this peer sees from now on. The channel is
// closed when ctx ends or the peer stops. A slow reader gets an EventGap.
func (n *Node) Events(ctx context.Context) <-chan Event {
	h, c := &n.events, make(chan Event, eventBuffer)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended {
		close(c)
		return c
	}
	if h.readers == nil {
		h.readers = map[chan Event]func() bool{}
	}
	h.readers[c] = context.AfterFunc(ctx, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.dismiss(c)
	})
	return c
}

// RecentEvents returns the last 256 events, the oldest first.
func (n *Node) RecentEvents() []Event {
	n.events.mu.Lock()
	defer n.events.mu.Unlock()
	return slices.Clone(n.events.recent)
}

func (h *events) publish(e Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	e.Time = time.Now()
	h.recent = append(h.recent[max(0, len(h.recent)+1-recentEvents):], e)
	for c := range h.readers {
		// The last place is kept for the news that the rest is lost.
		switch cap(c) - len(c) {
		case 0:
		case 1:
			c <- Event{Time: e.Time, Kind: EventGap}
		default:
			c <- e
		}
	}
}

func (h *events) dismiss(c chan Event) {
	if untie, ok := h.readers[c]; ok {
		untie()
		delete(h.readers, c)
		close(c)
	}
}

func (h *events) end() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ended = true
	for c := range h.readers {
		h.dismiss(c)
	}
}

var peerEvents = map[overlay.Kind]EventKind{
	overlay.Joined: EventJoined, overlay.Suspected: EventSuspected, overlay.Alive: EventAlive,
	overlay.Dead: EventDead, overlay.Departed: EventDeparted,
}

func (n *Node) onOverlay(e overlay.Event) {
	n.apps.Event(e)
	if kind, ok := peerEvents[e.Kind]; ok {
		n.log.Debug("leaf set", "event", kind, "peer", e.Peer)
		n.events.publish(Event{Kind: kind, Peer: e.Peer})
	}
	switch e.Kind {
	case overlay.Dead:
		n.log.Warn("a peer does not answer", "peer", e.Peer)
		n.bereaved = true
	case overlay.Departed:
		n.bereaved = true
	case overlay.LeafSetChanged:
		n.transport.Protect(n.core.Overlay.LeafSet())
		select {
		case n.viewChanged <- struct{}{}:
		default:
		}
		if n.bereaved {
			n.bereaved = false
			n.events.publish(Event{Kind: EventRepaired, Peer: n.id})
		}
	}
}

var arcEvents = map[arc.EventKind]EventKind{
	arc.Moved: EventArcMoved, arc.Split: EventArcSplit, arc.Elected: EventArcElected, arc.Retired: EventArcRetired,
}

func (n *Node) onArc(e arc.Event) {
	n.events.publish(Event{Kind: arcEvents[e.Kind], Arc: e.Arc.String(), Replicas: e.Peers})
}
