package trial

import (
	crypto "crypto/rand"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/proc"
)

// part is this peer's share of one run. It lives on the peer's event loop, and is
// the Env of its Recorder.
type part struct {
	proc.Env
	plan     *Plan
	channels *channels
	recorder *Recorder
	rand     *rand.Rand

	started bool
	early   []func() // deliveries from peers that were told to start sooner
	told    map[guid.ID]bool
}

func newPart(plan *Plan, env proc.Env) *part {
	var seed [32]byte
	crypto.Read(seed[:]) // commit-reveal's numbers must not be guessed
	p := &part{Env: env, plan: plan, rand: rand.New(rand.NewChaCha8(seed)), told: map[guid.ID]bool{}}
	p.recorder = NewRecorder(plan, p)
	p.channels = newChannels(env, plan.Graph.Members, p.deliver)
	for _, peer := range plan.Graph.Neighbours(env.Self()) {
		p.channels.acknowledge(peer)
	}
	return p
}

// guard keeps a panic in an algorithm, which may be a user's, from ending the peer.
func (p *part) guard(f func()) {
	defer func() {
		if r := recover(); r != nil {
			p.recorder.Fail(fmt.Sprint("panic: ", r))
		}
	}()
	f()
}

func (p *part) Rand() *rand.Rand { return p.rand }

func (p *part) After(d time.Duration, f func()) proc.Timer {
	return p.Env.After(d, func() { p.guard(f) })
}

func (p *part) Send(to guid.ID, m proc.Message) {
	if !p.channels.send(to, m.(*Envelope)) {
		p.recorder.Fail(fmt.Sprintf("more than %d of its messages were waiting to be sent", backlog))
	}
}

func (p *part) deliver(from guid.ID, e *Envelope) {
	receive := func() { p.recorder.Receive(from, e) }
	switch {
	case p.started:
		p.guard(receive)
	case len(p.early) < backlog:
		p.early = append(p.early, receive)
	default:
		p.recorder.Fail("it was never told to start")
	}
}

// poll starts the process if need be, and passes on the conductor's news.
func (p *part) poll(req request) status {
	if !p.started {
		p.started = true
		p.guard(p.recorder.Start)
		for _, receive := range p.early {
			p.guard(receive)
		}
		p.early = nil
	}
	for _, id := range req.Vanished {
		p.channels.close(id)
	}
	for _, id := range req.Crashed {
		if id == p.Self() {
			p.recorder.Crash()
		} else if !p.told[id] {
			p.told[id] = true
			p.guard(func() { p.recorder.Crashed(id) })
		}
	}
	s := status{Idle: p.recorder.Idle(), Crashed: p.recorder.Record().Crashed}
	if !p.plan.Perpetual() {
		s.Idle, s.Steps = s.Idle && p.channels.queued == 0, p.recorder.Steps()
	}
	return s
}
