// Package overlay is Pastry as a state machine: it joins a ring, routes
// messages to the roots of keys, notices deaths, repairs itself and broadcasts.
//
// Only the leaf set decides who a key's root is. The table and the remembered
// peers are hints that shorten the way, and may be wrong at no risk.
package overlay

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/leafset"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/routing"
)

type phase uint8

const (
	idle     phase = iota
	knocking       // waits to be admitted
	greeting       // waits for its leaf set to acknowledge it
	ready
	left
)

// Overlay is one peer's part in the ring.
type Overlay struct {
	net   proc.Network
	app   App
	cfg   Config
	self  guid.ID
	phase phase

	leafs  leafset.Set
	table  routing.Table
	memory routing.Memory

	members   []member // in the order of leafs
	probes    map[guid.ID]*probe
	hoped     *leafset.Set // the leaf set if all probes are answered, or nil
	lost      []lostPeer
	forgotten []guid.ID
	// patientUntil is when this peer may hurry again, after it took a live one for silent.
	patientUntil time.Duration

	pulse      pulse
	door       door
	sweep      sweep
	survey     *survey
	reserved   []reservation
	seq        uint64
	flights    map[uint64]*flight
	held       []*flight
	requests   map[uint64]*request
	broadcasts []*broadcast // oldest first

	calls       []func() // to the application, in order
	leafsUntold bool
}

// New returns a peer that does nothing until Found, Join or Resume.
func New(net proc.Network, app App, cfg Config) *Overlay {
	cfg, self := cfg.withDefaults(), net.Self()
	return &Overlay{
		net: net, app: app, cfg: cfg, self: self,
		leafs:   *leafset.New(self, cfg.LeafSet),
		table:   *routing.NewTable(self, cfg.PerSlot),
		memory:  *routing.NewMemory(cfg.Remember),
		members: make([]member, 0, cfg.LeafSet+1),
		flights: map[uint64]*flight{}, requests: map[uint64]*request{},
		// Answers meant for an earlier run of this peer must match nothing.
		seq: uint64(net.Rand().Uint32()),
	}
}

// Receive implements proc.Process. It ignores messages that are not the overlay's.
func (o *Overlay) Receive(from guid.ID, m proc.Message) { o.Handle(from, m) }

// Handle is Receive, and reports whether the message was the overlay's.
func (o *Overlay) Handle(from guid.ID, m proc.Message) bool {
	switch m.(type) {
	case *wire.Greet, *wire.Meet, *wire.Beat, *wire.Ping, *wire.RowAsk, *wire.ReachAsk, *wire.Reserve,
		*wire.Route, *wire.Spread, *wire.SpreadPoll, *wire.Churn, *wire.Silent:
		if o.outside() {
			return true // To answer would be to act as a member.
		}
	case *wire.Greeting, *wire.Welcome, *wire.Gone, *wire.Pong, *wire.Row, *wire.Reach,
		*wire.HopAck, *wire.Arrived, *wire.SpreadEcho:
	default:
		return false
	}
	if o.phase != idle && !o.shuns(from) {
		o.Heard(from)
		o.dispatch(from, m)
	}
	return true
}

func (o *Overlay) dispatch(from guid.ID, m proc.Message) {
	switch m := m.(type) {
	case *wire.Greet:
		o.onGreet(from, m)
	case *wire.Greeting:
		o.onGreeting(from, m)
	case *wire.Welcome:
		o.onWelcome(from, m)
	case *wire.Meet:
		o.onMeet(from, m)
	case *wire.Beat:
		o.onBeat(from, m)
	case *wire.Gone:
		o.onGone(from, m)
	case *wire.Churn:
		o.onChurn(m)
	case *wire.Silent:
		o.onSilent(from, m)
	case *wire.Ping:
		o.onPing(from, m)
	case *wire.Pong:
		o.onPong(from, m)
	case *wire.RowAsk:
		o.onRowAsk(from, m)
	case *wire.Row:
		o.onRow(from, m)
	case *wire.ReachAsk:
		o.onReachAsk(from, m)
	case *wire.Reach:
		o.onReach(from, m)
	case *wire.Reserve:
		o.reserve(m.Joiner)
	case *wire.Route:
		o.onRoute(from, m)
	case *wire.HopAck:
		o.onHopAck(from, m)
	case *wire.Arrived:
		o.onArrived(from, m)
	case *wire.Spread:
		o.onSpread(from, m)
	case *wire.SpreadPoll:
		o.onPoll(from, m)
	case *wire.SpreadEcho:
		o.onEcho(from, m)
	}
}

// GuestMay reports whether m is an overlay message that a guest may send. None
// of them gives its sender a place in the ring, or lets it speak for another
// peer. Whether the guest may send m's Payload is for the caller to judge.
func GuestMay(m wire.Message) bool {
	switch m := m.(type) {
	case *wire.Greet:
		return m.Guest
	case *wire.Ping:
		return m.Guest
	case *wire.Route:
		return m.Hops == 1 && m.Purpose != wire.RouteJoin && m.Purpose != wire.RouteRate && m.Purpose != wire.RouteLetter
	case *wire.Spread:
		return m.Branch.Depth == 0
	case *wire.RowAsk, *wire.ReachAsk, *wire.SpreadPoll:
		return true
	}
	return false
}

// Payload returns the application's message that m routes or broadcasts, or nil.
func Payload(m wire.Message) wire.Message {
	switch m := m.(type) {
	case *wire.Route:
		return m.Payload
	case *wire.Spread:
		return m.Payload
	}
	return nil
}

// outside reports whether this peer has no place in the ring and wants none.
func (o *Overlay) outside() bool { return o.cfg.Guest || o.phase == left }

// shuns reports whether peer may never enter any of this peer's sets.
func (o *Overlay) shuns(peer guid.ID) bool {
	return peer == o.self || peer.IsZero() || slices.Contains(o.forgotten, peer)
}

// later calls the application once the overlay's own state is whole again.
func (o *Overlay) later(call func()) {
	if o.calls = append(o.calls, call); len(o.calls) > 1 {
		return
	}
	o.net.After(0, func() {
		calls := o.calls
		o.calls = nil
		for _, call := range calls {
			call()
		}
		if o.leafsUntold {
			o.leafsUntold = false
			o.app.Event(Event{Kind: LeafSetChanged})
		}
	})
}

func (o *Overlay) emit(kind Kind, peer guid.ID) {
	o.later(func() { o.app.Event(Event{kind, peer}) })
}

func (o *Overlay) nextSeq() uint64 {
	o.seq++
	return o.seq
}

func (o *Overlay) since(t time.Duration) time.Duration { return o.net.Now() - t }
