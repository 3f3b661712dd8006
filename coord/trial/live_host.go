package trial

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kringle/kringle/coord/run"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/proc"
)

// A program that names this package's types, as each caller of dht.Node's Coordinate
// does, gets nodes that take part in runs. Other programs do not link it.
func init() { run.Attach = func(peer run.Peer) run.Host { return newHost(peer) } }

const (
	// MaxRuns is how many runs a peer takes part in at once.
	MaxRuns = 16
	// lease is how long a peer keeps a run whose conductor is silent.
	lease = 15 * time.Second
)

// host is one peer's side of all live runs. It is safe for concurrent use.
//
// The peer that is asked conducts the run. It has all peers prepare, and then
// polls them. The first poll starts a process, and later ones tell it of crashes.
// The run has ended when two polls in a row find every process idle and unchanged.
// The conductor then gathers the records and judges them as the simulator's are.
type host struct {
	peer run.Peer

	mu       sync.Mutex
	programs map[string]Program
	runs     map[string]*hosted
}

type hosted struct {
	part  *part // only on the event loop
	stop  func()
	lease *time.Timer
}

type operation string

const (
	prepare operation = "prepare"
	poll    operation = "poll"
	collect operation = "collect"
	drop    operation = "drop"
)

type request struct {
	Op  operation
	Run string
	// For prepare.
	Spec  Spec      `json:",omitzero"`
	Peers []guid.ID `json:",omitempty"`
	// For poll. The peers that have Vanished are among the Crashed.
	Crashed, Vanished []guid.ID `json:",omitempty"`
}

type status struct {
	Idle, Crashed bool
	Steps         int
}

type answer struct {
	Refusal string `json:",omitempty"`
	Status  status `json:",omitzero"`
	Record  Record `json:",omitzero"`
}

// newHost returns the host of a peer.
func newHost(peer run.Peer) *host {
	return &host{peer: peer, programs: map[string]Program{}, runs: map[string]*hosted{}}
}

// Register makes a program runnable on this peer, in place of any of that name.
func (h *host) Register(p Program) error {
	if err := checkProgram(p); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.programs[p.Name] = p
	return nil
}

func (h *host) plan(spec Spec, peers []guid.ID) (plan *Plan, err error) {
	defer func() {
		if r := recover(); r != nil { // in a program's Ticks
			err = fmt.Errorf("%s panicked: %v", spec.Algorithm, r)
		}
	}()
	h.mu.Lock()
	programs := slices.Collect(maps.Values(h.programs))
	h.mu.Unlock()
	return NewPlan(spec, peers, programs...)
}

// Answer serves a conductor's request.
func (h *host) Answer(ctx context.Context, data []byte) []byte {
	var req request
	var reply []byte
	err := json.Unmarshal(data, &req)
	switch {
	case err != nil:
	case req.Op == prepare:
		reply, err = encode(answer{}), h.prepare(req)
	case req.Op == poll:
		reply, err = h.visit(ctx, req.Run, func(p *part) answer { return answer{Status: p.poll(req)} })
	case req.Op == collect:
		reply, err = h.visit(ctx, req.Run, func(p *part) answer { return answer{Record: p.recorder.Record()} })
	case req.Op == drop:
		reply = encode(answer{})
		h.drop(req.Run)
	default:
		err = fmt.Errorf("unknown operation %q", req.Op)
	}
	if err != nil {
		return encode(answer{Refusal: err.Error()})
	}
	return reply
}

func encode[T request | answer](v T) []byte {
	data, _ := json.Marshal(v) // a checked Spec has no NaN, and all else always encodes
	return data
}

func (h *host) prepare(req request) error {
	plan, err := h.plan(req.Spec, req.Peers)
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case !plan.Live || !plan.Graph.Has(h.peer.ID()):
		return errors.New("this peer is not in the run")
	case h.runs[req.Run] != nil: // a request that was repeated
		return nil
	case len(h.runs) >= MaxRuns:
		return fmt.Errorf("it is in %d runs already: try again when one has ended", MaxRuns)
	}
	run := &hosted{lease: time.AfterFunc(lease, func() { h.drop(req.Run) })}
	run.stop = h.peer.Run("coord/"+req.Run, func(env proc.Env) proc.Process {
		run.part = newPart(plan, env)
		return run.part.channels
	})
	h.runs[req.Run] = run
	return nil
}

// visit reads a part on the event loop, and renews its lease.
func (h *host) visit(ctx context.Context, name string, read func(*part) answer) ([]byte, error) {
	h.mu.Lock()
	run := h.runs[name]
	h.mu.Unlock()
	reply := make(chan []byte, 1)
	if run == nil || !h.peer.Post(func() { reply <- encode(read(run.part)) }) {
		return nil, errors.New("it is no longer in the run")
	}
	run.lease.Reset(lease)
	select {
	case data := <-reply:
		return data, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (h *host) drop(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if run := h.runs[name]; run != nil {
		run.lease.Stop()
		run.stop()
		delete(h.runs, name)
	}
}
