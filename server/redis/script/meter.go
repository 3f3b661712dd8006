package script

import (
	"context"
	"time"
)

const (
	// clockEvery is few steps, since one may compare two strings of many megabytes.
	clockEvery = 32
	// bytesPerStep is about what is copied in the time of an instruction.
	bytesPerStep = 64
	// slice is how long a script runs between two rests.
	slice = time.Millisecond
)

// meter counts what one run takes, and ends it by a panic at a limit.
type meter struct {
	engine *Engine
	ctx    context.Context
	brief  bool

	steps, nextClock int
	started, rested  time.Time
	memory           int
	// large says that the run has one of the engine's places for much memory.
	large bool
	// failure is why the run was ended. pcall does not catch it.
	failure error
}

func (m *meter) abort(cause error) {
	m.failure = cause
	panic(cause)
}

// work counts steps, each of about the time of an instruction.
func (m *meter) work(steps int) {
	m.steps += steps
	if m.steps >= m.nextClock {
		m.checkClock()
	}
}

func (m *meter) checkClock() {
	m.nextClock = m.steps + clockEvery
	switch took := time.Since(m.started); {
	case m.brief && (m.steps > briefSteps || took > briefTime):
		m.abort(ErrNotBrief)
	case m.brief:
	case took > m.engine.maxTime:
		m.abort(errTime)
	case took-m.rested.Sub(m.started) > slice:
		m.rest()
	}
}

// rest keeps all long runs together to their share of the cores.
func (m *meter) rest() {
	if err := m.ctx.Err(); err != nil {
		m.abort(err)
	}
	overload := float64(m.engine.running.Load())/m.engine.cores - 1
	time.Sleep(time.Duration(overload * float64(min(time.Since(m.rested), 10*slice))))
	m.rested = time.Now()
}

// excuse does not count the time since start against the run.
func (m *meter) excuse(start time.Time) {
	waited := time.Since(start)
	m.started, m.rested = m.started.Add(waited), m.rested.Add(waited)
}

// charge is told of memory before it is taken.
func (m *meter) charge(bytes int) {
	m.memory += min(bytes, MaxMemory+1)
	switch {
	case m.memory <= briefMemory:
	case m.brief:
		m.abort(ErrNotBrief)
	case m.memory > MaxMemory:
		m.abort(errMemory)
	case m.memory > modestMemory && !m.large:
		m.awaitRoom()
	}
	m.work(bytes / bytesPerStep)
}

func (m *meter) awaitRoom() {
	defer m.excuse(time.Now())
	m.engine.running.Add(-1)
	defer m.engine.running.Add(1)
	if err := m.engine.large.Acquire(m.ctx, 1); err != nil {
		m.abort(err)
	}
	m.large = true
}

// stepper is the context of a Lua state, which asks it for Done before each instruction.
type stepper struct {
	context.Context
	meter *meter
}

func (s stepper) Done() <-chan struct{} {
	s.meter.work(1)
	return nil
}

// buffer builds a string, and pays as it grows.
type buffer struct {
	meter *meter
	data  []byte
}

func (m *meter) buffer() *buffer { return &buffer{meter: m} }

func (b *buffer) reserve(n int) {
	b.meter.work(1)
	if need := len(b.data) + n; need > cap(b.data) {
		size := max(need, 2*cap(b.data), 32)
		b.meter.charge(size)
		b.data = append(make([]byte, 0, size), b.data...)
	}
}

func (b *buffer) add(s string) {
	b.reserve(len(s))
	b.data = append(b.data, s...)
}

func (b *buffer) addBytes(data ...byte) {
	b.reserve(len(data))
	b.data = append(b.data, data...)
}

func (b *buffer) String() string {
	b.meter.charge(stringBytes + len(b.data))
	return string(b.data)
}
