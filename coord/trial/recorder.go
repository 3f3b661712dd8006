package trial

import (
	"fmt"
	"slices"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/proc"
)

// Envelope is a message between two Recorders.
type Envelope struct {
	coord.Message
	// Number counts the sender's messages from 1.
	Number int
	// Sent is the sender's time, and Chain the length of the longest chain of
	// messages that ends with this one.
	Sent  time.Duration
	Chain int
}

// Code lists the fields for the wire.
func (e *Envelope) Code(c *codec.Codec) {
	e.Message.Code(c)
	codec.Int(c, &e.Number)
	codec.Int(c, &e.Sent)
	codec.Int(c, &e.Chain)
}

// Record is what one process did. Times count from the start of the run. On a
// live ring they are pushed forward as needed, so that effects follow causes.
type Record struct {
	ID guid.ID
	// Sent counts messages by kind. Carried is how many a synchronizer carried.
	Sent    map[string]int
	Carried int
	Chain   int
	// Last is the time of its last message, outcome or crash.
	Last     time.Duration
	Outcomes []Reached
	Sends    []Send
	Arrivals []Arrival
	Crashed  bool
	// Vanished says that its peer stopped answering, and took the record with it.
	Vanished bool
	// Failure says why the process could not go on.
	Failure string
	// Truncated says that the record reached MaxTraced.
	Truncated bool
}

// Reached is an outcome with its time.
type Reached struct {
	coord.Outcome
	At time.Duration
}

// Send is a traced message. The i-th of a Record has Number i+1.
type Send struct {
	At         time.Duration
	To         guid.ID
	Kind, Text string
}

// Arrival is the other end of a Send.
type Arrival struct {
	At     time.Duration
	From   guid.ID
	Number int
}

// Recorder runs one process of a Plan on an Env that carries *Envelope messages.
// It keeps the Record, and injects the process's own faults: crash and drift.
type Recorder struct {
	// OnCrash, if set, is called when the process crashes.
	OnCrash func()

	env     proc.Env
	plan    *Plan
	process coord.Process
	record  Record
	origin  time.Duration
	rate    float64 // of the process's clock

	sent, steps, timers int
}

// NewRecorder returns the Recorder of env.Self, which is a member of the plan.
func NewRecorder(plan *Plan, env proc.Env) *Recorder {
	r := &Recorder{env: env, plan: plan, rate: 1, record: Record{ID: env.Self(), Sent: map[string]int{}}}
	if plan.Drift > 0 {
		r.rate = 1 / (1 + plan.Drift*(2*plan.rand("drift", env.Self()).Float64()-1))
	}
	return r
}

// Start starts the process.
func (r *Recorder) Start() {
	r.origin = r.env.Now()
	place := coord.Place{
		Env: recorded{r.env, r}, Graph: r.plan.Graph, Delay: r.plan.Delay,
		Initiator: r.plan.initiators[r.env.Self()], Report: r.report,
	}
	if r.crashIfDue(); !r.record.Crashed {
		r.process = r.plan.process(place)
		r.process.Start()
	}
}

// Receive implements proc.Process.
func (r *Recorder) Receive(from guid.ID, m proc.Message) {
	e := m.(*Envelope)
	if r.record.Crashed {
		return
	}
	r.origin = min(r.origin, r.env.Now()-e.Sent-1)
	r.record.Chain = max(r.record.Chain, e.Chain)
	if at := r.stamp(); r.plan.Trace && r.room(len(r.record.Arrivals)) {
		r.record.Arrivals = append(r.record.Arrivals, Arrival{at, from, e.Number})
	}
	r.steps++
	if r.crashIfDue(); !r.record.Crashed {
		r.process.Receive(from, e.Message)
	}
}

// Crashed implements coord.Watcher.
func (r *Recorder) Crashed(peer guid.ID) {
	if w, ok := r.process.(coord.Watcher); ok && !r.record.Crashed {
		w.Crashed(peer)
	}
}

// Crash ends the process now, unless it has ended.
func (r *Recorder) Crash() {
	if r.record.Crashed {
		return
	}
	r.record.Crashed = true
	if r.stamp(); r.OnCrash != nil {
		r.OnCrash()
	}
}

// Fail is Crash, for a reason that the report gives.
func (r *Recorder) Fail(why string) {
	if !r.record.Crashed {
		r.record.Failure = why
		r.Crash()
	}
}

// Idle reports whether the process will do nothing until a message comes, or if
// it is perpetual, whether it has settled.
func (r *Recorder) Idle() bool {
	if p, ok := r.process.(coord.Perpetual); ok && !r.record.Crashed {
		return p.Settled()
	}
	return r.timers == 0 || r.record.Crashed
}

// Steps counts the messages that it has sent and received.
func (r *Recorder) Steps() int { return r.steps }

// Record returns what it has done. The process must not run while that is read.
func (r *Recorder) Record() Record { return r.record }

func (r *Recorder) stamp() time.Duration {
	r.record.Last = r.env.Now() - r.origin
	return r.record.Last
}

func (r *Recorder) room(used int) bool {
	r.record.Truncated = r.record.Truncated || used >= MaxTraced
	return used < MaxTraced
}

func (r *Recorder) crashIfDue() {
	if step, doomed := r.plan.crashAt[r.record.ID]; doomed && r.steps >= step {
		r.Crash()
	}
}

func (r *Recorder) report(o coord.Outcome) {
	if r.record.Crashed {
		return
	}
	if !r.room(len(r.record.Outcomes)) {
		r.record.Outcomes = r.record.Outcomes[:MaxTraced-1] // the last word matters most
	}
	r.record.Outcomes = append(r.record.Outcomes, Reached{o, r.stamp()})
}

// recorded is the Env that the process sees.
type recorded struct {
	proc.Env
	r *Recorder
}

func (e recorded) Send(to guid.ID, sent proc.Message) {
	r, m := e.r, sent.(coord.Message)
	switch {
	case !r.plan.About.own || m.Tick == 0:
	case !slices.Contains(r.plan.Graph.Neighbours(r.record.ID), to):
		r.Fail("it sent a message to " + coord.Name(to) + ", which is not its neighbour")
	case len(m.Data)+len(m.Kind) > MaxData || len(m.Path) > coord.MaxPath:
		r.Fail(fmt.Sprintf("it sent a message of more than %d bytes or %d IDs", MaxData, coord.MaxPath))
	}
	if r.record.Crashed {
		return
	}
	r.sent++
	r.record.Sent[m.Kind]++
	if m.Tick > 0 {
		r.record.Carried++
	}
	at := r.stamp()
	if r.plan.Trace && r.room(len(r.record.Sends)) {
		r.record.Sends = append(r.record.Sends, Send{at, to, m.Kind, m.String()})
	}
	e.Env.Send(to, &Envelope{Message: m, Number: r.sent, Sent: at, Chain: r.record.Chain + 1})
	r.steps++
	r.crashIfDue()
}

func (e recorded) Now() time.Duration { return time.Duration(float64(e.Env.Now()) * e.r.rate) }

func (e recorded) After(d time.Duration, f func()) proc.Timer {
	t := &countedTimer{r: e.r}
	e.r.timers++
	t.pending = e.Env.After(time.Duration(float64(d)/e.r.rate), func() {
		if t.Stop(); !e.r.record.Crashed {
			f()
		}
	})
	return t
}

type countedTimer struct {
	r       *Recorder
	pending proc.Timer
}

func (t *countedTimer) Stop() {
	if t.pending != nil {
		t.pending.Stop()
		t.pending = nil
		t.r.timers--
	}
}
