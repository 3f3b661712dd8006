// Package loop runs state machines on the real clock: one goroutine that takes
// messages, calls and timers in batches.
package loop

import (
	"sync"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

const (
	// maxBacklog is the weight of waiting messages at which Deliver blocks.
	maxBacklog = 8 << 20
	// messageWeight stands for what a message costs beyond its bytes.
	messageWeight = 256
)

// Machine is what a loop runs.
type Machine interface {
	Receive(from guid.ID, role ring.Role, m wire.Message)
	// Flush ends each batch.
	Flush()
}

// event is a call, or else a message.
type event struct {
	call    func()
	from    guid.ID
	role    ring.Role
	message wire.Message
}

// Loop is a queue of events and the goroutine that handles them.
type Loop struct {
	start time.Time
	wake  chan struct{}

	mu      sync.Mutex
	room    sync.Cond
	queue   []event
	backlog int
	stopped bool

	// The rest belongs to the goroutine.
	timers  timers
	serial  uint64
	alarm   *time.Timer
	alarmAt time.Duration
}

// New makes a loop. Its events wait until Run.
func New() *Loop {
	l := &Loop{start: time.Now(), wake: make(chan struct{}, 1)}
	l.room.L = &l.mu
	return l
}

func (l *Loop) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// Post queues f without blocking. If it returns true, f will run.
func (l *Loop) Post(f func()) bool { return l.push(event{call: f}) }

// Echo queues a message from a peer to itself, without blocking.
func (l *Loop) Echo(self guid.ID, m wire.Message) {
	l.push(event{from: self, role: ring.Member, message: m})
}

func (l *Loop) push(e event) bool {
	l.mu.Lock()
	running := !l.stopped
	if running {
		l.queue = append(l.queue, e)
	}
	l.mu.Unlock()
	l.signal()
	return running
}

// Deliver queues messages of size bytes in all. It blocks while the loop is
// behind, which slows the sender down through TCP.
func (l *Loop) Deliver(from guid.ID, role ring.Role, batch []wire.Message, size int) {
	l.mu.Lock()
	for l.backlog >= maxBacklog && !l.stopped {
		l.room.Wait()
	}
	if !l.stopped {
		l.backlog += size + len(batch)*messageWeight
		for _, m := range batch {
			l.queue = append(l.queue, event{from: from, role: role, message: m})
		}
	}
	l.mu.Unlock()
	l.signal()
}

// Stop makes Run return once it has handled what is queued.
func (l *Loop) Stop() {
	l.mu.Lock()
	l.stopped = true
	l.mu.Unlock()
	l.room.Broadcast()
	l.signal()
}

// Run handles events on the calling goroutine until Stop.
func (l *Loop) Run(m Machine) {
	l.alarm = time.AfterFunc(0, l.signal)
	defer l.alarm.Stop()
	var batch []event
	for stopped := false; !stopped; {
		<-l.wake
		l.mu.Lock()
		batch, l.queue = l.queue, batch[:0]
		l.backlog, stopped = 0, l.stopped
		l.mu.Unlock()
		l.room.Broadcast()

		for i := range batch {
			if e := &batch[i]; e.call != nil {
				e.call()
			} else {
				m.Receive(e.from, e.role, e.message)
			}
		}
		clear(batch)
		// Timers come second, so that an answer that is already here stops its time-out.
		l.fireTimers()
		m.Flush()
		l.setAlarm()
	}
}
