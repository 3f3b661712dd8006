package feed

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/kringle/kringle/pubsub"
)

const (
	// MailboxBytes is how far one reader may fall behind.
	MailboxBytes = 16 << 20
	// eventBytes is what an event takes beside its data.
	eventBytes = 128
)

// Mailbox holds events between a writer that must not wait and one reader. What does
// not fit becomes a gap.
type Mailbox struct {
	// shared bounds the bytes of all mailboxes together.
	shared *semaphore.Weighted
	wake   chan struct{}

	mu     sync.Mutex
	events []pubsub.Event
	bytes  int64
	closed bool
}

// NewMailbox returns an empty Mailbox, which must be closed.
func NewMailbox(shared *semaphore.Weighted) *Mailbox {
	return &Mailbox{shared: shared, wake: make(chan struct{}, 1)}
}

// cost leaves gaps free. There is at most one for each message.
func cost(e pubsub.Event) int64 {
	if e.Kind != pubsub.Message {
		return 0
	}
	return int64(len(e.Data)) + eventBytes
}

// Put adds an event without waiting.
func (m *Mailbox) Put(e pubsub.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return
	}
	// An empty mailbox takes one message in any case, so that slow readers, who may
	// have used up the shared room, do not starve one who keeps up.
	if len(m.events) > 0 && !m.reserve(cost(e)) {
		e = pubsub.Event{Kind: pubsub.Gap}
	}
	if last := len(m.events) - 1; e.Kind == pubsub.Gap && last >= 0 && m.events[last].Kind == pubsub.Gap {
		return
	}
	m.events = append(m.events, e)
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

func (m *Mailbox) reserve(bytes int64) bool {
	if m.bytes+bytes > MailboxBytes || !m.shared.TryAcquire(bytes) {
		return false
	}
	m.bytes += bytes
	return true
}

func (m *Mailbox) release(bytes int64) {
	m.bytes -= bytes
	m.shared.Release(bytes)
}

// Take waits for the next event, while ctx lasts.
func (m *Mailbox) Take(ctx context.Context) (pubsub.Event, error) {
	for ctx.Err() == nil {
		if e, ok := m.pop(); ok {
			return e, nil
		}
		select {
		case <-m.wake:
		case <-ctx.Done():
		}
	}
	return pubsub.Event{}, context.Cause(ctx)
}

func (m *Mailbox) pop() (e pubsub.Event, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.events) == 0 {
		return e, false
	}
	e = m.events[0]
	m.events[0] = pubsub.Event{}
	m.events = m.events[1:]
	if len(m.events) > 0 {
		m.release(cost(m.events[0])) // The first is never counted.
	}
	return e, true
}

// Close drops what is left.
func (m *Mailbox) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	m.events = nil
	m.release(m.bytes)
}
