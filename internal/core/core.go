// Package core joins the overlay and the store into one peer's state machine:
// Pastry finds, Raft decides. The real node and the simulator both run it.
package core

import (
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/store"
)

// Config holds a peer's settings, and optional hooks for services on top.
type Config struct {
	Overlay overlay.Config
	Arcs    arc.Config

	// Message gets the direct messages that are neither the overlay's nor the store's.
	Message func(from guid.ID, m wire.Message)
	// Deliver gets such messages when they are routed to this peer.
	Deliver func(key, origin guid.ID, m wire.Message)
	// Gather gets broadcasts.
	Gather    func(origin guid.ID, m wire.Message, done func(reply []byte))
	OnOverlay func(overlay.Event)
}

// Peer is a proc.Process, a proc.LinkWatcher and a proc.Flusher.
type Peer struct {
	Overlay *overlay.Overlay
	Arcs    *arc.Host
	config  Config
}

// New returns a peer that waits for its overlay to be told to found, join or
// resume. A guest has no disk.
func New(net proc.Network, disk store.Disk, config Config) (p *Peer, err error) {
	p = &Peer{config: config}
	p.Overlay = overlay.New(net, app{p}, config.Overlay)
	p.Arcs, err = arc.New(net, disk, p.Overlay, config.Arcs)
	return p, err
}

// Receive implements proc.Process.
func (p *Peer) Receive(from guid.ID, m proc.Message) {
	if p.Arcs.Receive(from, m) {
		p.Overlay.Heard(from)
	} else if !p.Overlay.Handle(from, m) && p.config.Message != nil {
		if m, ok := m.(wire.Message); ok {
			p.config.Message(from, m)
		}
	}
}

// Flush implements proc.Flusher.
func (p *Peer) Flush() { p.Arcs.Flush() }

// LinkClosed implements proc.LinkWatcher.
func (p *Peer) LinkClosed(peer guid.ID) {
	p.Overlay.LinkClosed(peer)
	p.Arcs.Suspect(peer)
}

// DialFailed implements proc.LinkWatcher.
func (p *Peer) DialFailed(peer guid.ID) {
	p.Overlay.DialFailed(peer)
	p.Arcs.Down(peer)
}

// app is the peer as the overlay sees it.
type app struct{ *Peer }

func (a app) Deliver(key, origin guid.ID, m wire.Message) {
	if find, ok := m.(*wire.FindArcs); ok {
		a.Arcs.Receive(origin, find)
	} else if a.config.Deliver != nil {
		a.config.Deliver(key, origin, m)
	}
}

func (a app) Gather(origin guid.ID, m wire.Message, done func([]byte)) {
	if a.config.Gather == nil {
		done(nil)
		return
	}
	a.config.Gather(origin, m, done)
}

func (a app) Event(e overlay.Event) {
	switch e.Kind {
	case overlay.Suspected, overlay.Joined:
		a.Arcs.Suspect(e.Peer)
	case overlay.Dead, overlay.Departed:
		a.Arcs.Down(e.Peer)
	case overlay.Ready, overlay.LeafSetChanged:
		a.Arcs.LeafSetChanged()
	}
	if a.config.OnOverlay != nil {
		a.config.OnOverlay(e)
	}
}
