// Package apps runs a member's named processes, and gives those that are
// pastry.Applications the overlay's up-calls. The real node and the simulator both use it.
package apps

import (
	"fmt"
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pastry"
	"github.com/kringle/kringle/proc"
)

// Host holds one peer's processes. It is the overlay's Upcalls.
type Host struct {
	// Overlay must be set before the first event.
	Overlay *overlay.Overlay

	env     proc.Env
	running map[string]*process
	// order keeps runs of the simulator repeatable, which a map's order would not.
	order []*process
}

// New returns a Host with no processes.
func New(env proc.Env) *Host { return &Host{env: env, running: map[string]*process{}} }

// Start runs a process, and stops any other of that name.
func (h *Host) Start(name string, start func(pastry.Peer) proc.Process) (stop func()) {
	if old := h.running[name]; old != nil {
		old.stop()
	}
	p := &process{Env: h.env, host: h, name: name}
	p.machine = start(p)
	p.app, _ = p.machine.(pastry.Application)
	h.running[name] = p
	h.order = append(h.order, p)
	return p.stop
}

// Receive passes on a direct message, if it is a letter for a running process.
func (h *Host) Receive(from guid.ID, m wire.Message) {
	if letter, ok := m.(*wire.Letter); ok && h.running[letter.Process] != nil {
		h.running[letter.Process].machine.Receive(from, letter.Data)
	}
}

// Flush implements proc.Flusher.
func (h *Host) Flush() {
	for _, p := range h.order {
		if f, ok := p.machine.(proc.Flusher); ok {
			f.Flush()
		}
	}
}

// TellWatchers calls tell for each process that wants news of its links.
func (h *Host) TellWatchers(tell func(proc.LinkWatcher)) {
	for _, p := range h.order {
		if w, ok := p.machine.(proc.LinkWatcher); ok {
			tell(w)
		}
	}
}

// Event takes the overlay's events.
func (h *Host) Event(e overlay.Event) {
	if e.Kind != overlay.LeafSetChanged {
		return
	}
	for _, p := range h.order {
		if p.app != nil && !p.stopped {
			p.app.LeafSetChanged(h.Overlay.LeafSet())
		}
	}
}

func (h *Host) application(name string) pastry.Application {
	if p := h.running[name]; p != nil {
		return p.app
	}
	return nil
}

// Forward implements overlay.Upcalls.
func (h *Host) Forward(key, origin, next guid.ID, letter *wire.Letter) (guid.ID, *wire.Letter) {
	app := h.application(letter.Process)
	if app == nil {
		return key, letter
	}
	m := pastry.Message{Key: key, Origin: origin, Data: letter.Data}
	if !app.Forward(&m, next) || len(m.Data) > pastry.MaxData {
		return key, nil
	}
	return m.Key, &wire.Letter{Process: letter.Process, Data: m.Data}
}

// Deliver implements overlay.Upcalls.
func (h *Host) Deliver(key, origin guid.ID, letter *wire.Letter) bool {
	app := h.application(letter.Process)
	if app != nil {
		app.Deliver(pastry.Message{Key: key, Origin: origin, Data: letter.Data})
	}
	return app != nil
}

// Route is pastry.Peer's, for an application that need not run on this peer.
func (h *Host) Route(name string, key guid.ID, data []byte, done func(pastry.Receipt, error)) {
	if len(data) > pastry.MaxData {
		err := fmt.Errorf("%w: a routed message has at most %d bytes, not %d; send the rest directly", kv.ErrTooLarge, pastry.MaxData, len(data))
		h.env.After(0, func() { done(pastry.Receipt{}, err) })
		return
	}
	h.Overlay.RouteLetter(key, &wire.Letter{Process: name, Data: slices.Clone(data)}, func(peer guid.ID, ending wire.Ending) {
		var err error
		switch {
		case peer.IsZero():
			err = fmt.Errorf("%w: the root of %s did not answer; see `peer status --ring`", kv.ErrUnknown, key.Short())
		case ending == wire.Unclaimed:
			err = fmt.Errorf("%w: peer %s lacks %q; register it on every member", pastry.ErrNoApplication, peer.Short(), name)
		}
		done(pastry.Receipt{Peer: peer, Stopped: ending == wire.Stopped}, err)
	})
}
