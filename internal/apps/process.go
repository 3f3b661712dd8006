package apps

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/pastry"
	"github.com/kringle/kringle/proc"
)

// process is a running state machine, and the pastry.Peer that it sees. Once it
// is stopped, it sends nothing and is called no more.
type process struct {
	proc.Env
	host    *Host
	name    string
	machine proc.Process
	// app is machine, or nil if that takes no up-calls.
	app     pastry.Application
	stopped bool
}

func (p *process) stop() {
	if p.stopped {
		return
	}
	p.stopped = true
	delete(p.host.running, p.name)
	// A copy, as the host may be in the middle of the list.
	p.host.order = slices.DeleteFunc(slices.Clone(p.host.order), func(other *process) bool { return other == p })
}

func (p *process) Send(to guid.ID, m proc.Message) {
	if !p.stopped {
		p.Env.Send(to, &wire.Letter{Process: p.name, Data: m.([]byte)})
	}
}

func (p *process) After(d time.Duration, f func()) proc.Timer {
	return p.Env.After(d, func() {
		if !p.stopped {
			f()
		}
	})
}

func (p *process) Route(key guid.ID, data []byte, done func(pastry.Receipt, error)) {
	if p.stopped {
		return
	}
	p.host.Route(p.name, key, data, func(r pastry.Receipt, err error) {
		if done != nil && !p.stopped {
			done(r, err)
		}
	})
}

func (p *process) LeafSet() []guid.ID { return p.host.Overlay.LeafSet() }
