// Package loop runs state machines on the real clock. It takes messages, calls
// and timers in batches, one batch at a time.
//
// Waking a goroutine costs more than most batches do. So whoever brings an event
// to an idle loop may handle the batch itself.
package loop

import (
	"runtime"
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

// Loop is a queue of events for one machine.
type Loop struct {
	start time.Time
	wake  chan struct{}

	mu      sync.Mutex
	room    sync.Cond
	queue   []event
	backlog int
	stopped bool
	machine Machine
	// crowded says that the last batch had several events.
	crowded bool
	// busy says that some goroutine is handling a batch. It owns the rest.
	busy bool

	batch   []event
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
	defer l.mu.Unlock()
	if l.stopped {
		return false
	}
	if l.queue = append(l.queue, e); !l.busy {
		l.signal()
	}
	return true
}

// Assist is Post for a caller that holds no lock and can spare the time for one
// batch, which it handles itself if the loop is idle.
func (l *Loop) Assist(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.stopped {
		l.queue = append(l.queue, event{call: f})
		l.turn()
	}
}

// Deliver is Assist for messages, of size bytes in all. It blocks while the loop
// is behind, which slows the sender down through TCP.
func (l *Loop) Deliver(from guid.ID, role ring.Role, batch []wire.Message, size int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.backlog >= maxBacklog && !l.stopped {
		l.room.Wait()
	}
	if !l.stopped {
		l.backlog += size + len(batch)*messageWeight
		for _, m := range batch {
			l.queue = append(l.queue, event{from: from, role: role, message: m})
		}
		l.turn()
	}
}

// Stop makes Run return once what is queued has been handled.
func (l *Loop) Stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped = true
	l.room.Broadcast()
	l.signal()
}

// Run handles events until Stop.
func (l *Loop) Run(m Machine) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.machine, l.alarm = m, time.AfterFunc(0, func() { l.Assist(func() {}) })
	defer l.alarm.Stop()
	for !l.stopped || l.busy || len(l.queue) > 0 {
		crowded := l.crowded
		l.mu.Unlock()
		if <-l.wake; crowded {
			runtime.Gosched() // Others are about to post too, and one batch is cheaper than two.
		}
		l.mu.Lock()
		l.turn()
	}
}

// turn handles one batch, unless another goroutine is doing so. It is called
// with mu held, and lets go of it meanwhile. What gathers then is left to Run.
func (l *Loop) turn() {
	if l.busy || l.machine == nil || len(l.queue) == 0 {
		return
	}
	l.busy, l.backlog, l.crowded = true, 0, len(l.queue) > 1
	l.batch, l.queue = l.queue, l.batch[:0]
	l.room.Broadcast()
	l.mu.Unlock()

	for i := range l.batch {
		if e := &l.batch[i]; e.call != nil {
			e.call()
		} else {
			l.machine.Receive(e.from, e.role, e.message)
		}
	}
	clear(l.batch)
	// Timers come second, so that an answer that is already here stops its time-out.
	l.fireTimers()
	l.machine.Flush()
	l.setAlarm()

	l.mu.Lock()
	if l.busy = false; len(l.queue) > 0 || l.stopped {
		l.signal()
	}
}
