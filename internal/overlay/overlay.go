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

	pulse      pulse
	door       door
	sweep      sweep
	survey     *survey
	reserved   []reservation
	seq        uint64
	flights    map[uint64]*flight
	held       []*flight
	requests   map[uint64]*request
	broadcasts map[broadcastID]*broadcast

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
		broadcasts: map[broadcastID]*broadcast{},
		// Answers meant for an earlier run of this peer must match nothing.
		seq: uint64(net.Rand().Uint32()),
	}
}

// Receive implements proc.Process. It ignores messages that are not the overlay's.
func (o *Overlay) Receive(from guid.ID, m proc.Message) { o.Handle(from, m) }

// Handle is Receive, and reports whether the message was the overlay's.
func (o *Overlay) Handle(from guid.ID, m proc.Message) bool {
	handle, asks := o.handler(from, m)
	if handle == nil {
		return false
	}
	// A guest has nothing to offer, and must not be taken for a member.
	if o.phase == idle || o.shuns(from) || asks && o.outside() {
		return true
	}
	o.Heard(from)
	handle()
	return true
}

// handler finds the code for a message, and whether only a member may get it.
func (o *Overlay) handler(from guid.ID, m proc.Message) (handle func(), asks bool) {
	switch m := m.(type) {
	case *wire.Greet:
		return func() { o.onGreet(from, m) }, true
	case *wire.Greeting:
		return func() { o.onGreeting(from, m) }, false
	case *wire.Welcome:
		return func() { o.onWelcome(from, m) }, false
	case *wire.Meet:
		return func() { o.onMeet(from, m) }, true
	case *wire.Beat:
		return func() { o.onBeat(from, m) }, true
	case *wire.Gone:
		return func() { o.onGone(from, m) }, false
	case *wire.Ping:
		return func() { o.onPing(from, m) }, true
	case *wire.Pong:
		return func() { o.onPong(from, m) }, false
	case *wire.RowAsk:
		return func() { o.onRowAsk(from, m) }, true
	case *wire.Row:
		return func() { o.onRow(from, m) }, false
	case *wire.ReachAsk:
		return func() { o.onReachAsk(from, m) }, true
	case *wire.Reach:
		return func() { o.onReach(from, m) }, false
	case *wire.Reserve:
		return func() { o.reserve(m) }, true
	case *wire.Route:
		return func() { o.onRoute(from, m) }, true
	case *wire.HopAck:
		return func() { o.onHopAck(from, m) }, false
	case *wire.Arrived:
		return func() { o.onArrived(from, m) }, false
	case *wire.Spread:
		return func() { o.onSpread(from, m) }, true
	case *wire.SpreadPoll:
		return func() { o.onPoll(from, m) }, true
	case *wire.SpreadEcho:
		return func() { o.onEcho(from, m) }, false
	}
	return nil, false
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
		return m.Hops == 1 && m.Purpose != wire.RouteJoin && m.Purpose != wire.RouteTakeGap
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
