package budget

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// FreeValue is the size of the largest value that is not counted. It is no larger than
	// the buffers of its connection.
	FreeValue = 4 << 10
	// SmallValue is the size of the largest value that never waits behind a larger one.
	SmallValue = 64 << 10
	// lingerAfter is how long a value may keep its place in a lane before it has to make way.
	lingerAfter = 500 * time.Millisecond
	// A client is slow if it moves under slowBytes while it is found waited for slowChecks times in a row.
	slowBytes  = 1 << 20
	slowChecks = 4
)

// Memory bounds the bytes of the values that are between clients and the ring. A request
// waits for room before it reads its value, so TCP slows its client down.
//
// The lanes are narrow, because the ring copies a value several times. A value that takes
// long moves to a pool, and so does not hold up those behind it: a wide one if it waits for
// its client, and a narrow one if it waits for the ring, which may be overloaded.
type Memory struct {
	small, large, reads lane
	forClients, forRing *semaphore.Weighted
	// usual is the size of the latest values that were read.
	usual atomic.Int64
}

// Values is the Memory of the process.
var Values = NewMemory(8<<20, 32<<20, 64<<20)

// NewMemory returns room for so many bytes of small values, of large ones, and of either
// that wait for slow clients.
func NewMemory(small, large, lingering int64) *Memory {
	return &Memory{
		small: newLane(small), large: newLane(large), reads: newLane(large / 4),
		forClients: semaphore.NewWeighted(lingering), forRing: semaphore.NewWeighted(lingering / 8),
	}
}

type lane struct {
	room    *semaphore.Weighted
	size    int64
	waiters atomic.Int64
}

func newLane(size int64) lane { return lane{room: semaphore.NewWeighted(size), size: size} }

func (m *Memory) laneOf(size int64) *lane {
	if size <= SmallValue {
		return &m.small
	}
	return &m.large
}

// Reserve waits for room for size bytes, in order of arrival, and fails only when ctx ends.
// A caller must not wait here while it has a Hold that only its client can end. from may be nil.
func (m *Memory) Reserve(ctx context.Context, size int64, from *Client) (*Hold, error) {
	return m.reserve(ctx, m.laneOf(size), size, from)
}

// TryReserve is Reserve that never waits.
func (m *Memory) TryReserve(size int64, from *Client) (*Hold, bool) {
	return m.try(m.laneOf(size), size, from)
}

// Expect is Reserve for a read, whose size is guessed from the reads before it. Give the
// Hold to Found.
func (m *Memory) Expect(ctx context.Context) (*Hold, error) {
	return m.reserve(ctx, &m.reads, m.usual.Load(), nil)
}

// Found ends a read that has brought size bytes into memory. To keep them while a client
// takes them, call TryReserve; if that fails, drop them, Reserve, and read again.
func (m *Memory) Found(expected *Hold, size int64) {
	if usual := m.usual.Load(); max(usual, size) > FreeValue {
		m.usual.Store(max(size, usual-usual/4))
	}
	expected.Release()
}

func (m *Memory) try(l *lane, size int64, from *Client) (*Hold, bool) {
	if size <= FreeValue {
		return nil, true
	}
	if !l.room.TryAcquire(min(size, l.size)) {
		return nil, false
	}
	return m.hold(l, size, from), true
}

func (m *Memory) reserve(ctx context.Context, l *lane, size int64, from *Client) (*Hold, error) {
	if h, ok := m.try(l, size, from); ok {
		return h, nil
	}
	l.waiters.Add(1)
	defer l.waiters.Add(-1)
	if err := l.room.Acquire(ctx, min(size, l.size)); err != nil {
		return nil, err
	}
	return m.hold(l, size, from), nil
}

// Hold is the room for one value. That of a value up to FreeValue is nil, and works.
type Hold struct {
	memory *Memory
	lane   *lane
	size   int64
	client *Client

	mu sync.Mutex
	// pool is where the room is counted, or nil after Release.
	pool  *semaphore.Weighted
	timer *time.Timer
	// stalls counts the checks that found the client waited for, since it had moved so many bytes.
	stalls int
	moved  int64
}

func (m *Memory) hold(l *lane, size int64, from *Client) *Hold {
	h := &Hold{memory: m, lane: l, size: min(size, l.size), client: from, pool: l.room}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timer = time.AfterFunc(lingerAfter, h.makeWay)
	return h
}

// Release gives the room back. It never blocks, and may be repeated.
func (h *Hold) Release() {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pool != nil {
		h.timer.Stop()
		h.pool.Release(h.size)
		h.pool = nil
	}
}

func (h *Hold) makeWay() {
	if h.inTheWay() {
		h.client.Drop()
	}
}

// inTheWay moves the room out of its lane if it can. If not, it reports whether a slow
// client keeps large values waiting. So it is the latest of the slow that are refused, and
// the earlier ones finish.
func (h *Hold) inTheWay() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pool == nil {
		return false
	}
	awaited, pool := h.client != nil && h.client.waits.Load() > 0, h.memory.forRing
	if awaited {
		pool = h.memory.forClients
	}
	if pool.TryAcquire(h.size) {
		h.pool.Release(h.size)
		h.pool = pool
		return false
	}
	h.timer.Reset(lingerAfter)
	if h.client == nil || h.lane != &h.memory.large {
		return false
	}
	moved := h.client.moved.Load()
	if !awaited || moved-h.moved >= slowBytes {
		h.stalls, h.moved = 0, moved
		return false
	}
	h.stalls++
	return h.stalls >= slowChecks && h.lane.waiters.Load() > 0
}

// Client is the connection for which values are held. Put Begin and End around each read or
// write of a value.
type Client struct {
	// Drop closes the connection.
	Drop func()

	waits, moved atomic.Int64
}

// Begin starts a wait for the client.
func (c *Client) Begin() { c.waits.Add(1) }

// End ends a wait in which n bytes have moved.
func (c *Client) End(n int) {
	c.moved.Add(int64(n))
	c.waits.Add(-1)
}
