package dht

import (
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
)

// process is a state machine that Run has started.
type process struct {
	proc.Process
	stopped bool
}

// Run starts a state machine on the peer's event loop, where it must not block.
// Its messages are byte slices, and reach the process of the same name on another
// member. A process of that name that runs already is stopped.
func (n *Node) Run(name string, start func(env proc.Env) proc.Process) (stop func()) {
	p := new(process)
	n.post(func() {
		if old := n.processes[name]; old != nil {
			old.stopped = true
		}
		p.Process = start(processEnv{n.env, name, p})
		n.processes[name] = p
	})
	return func() {
		n.post(func() {
			if p.stopped = true; n.processes[name] == p {
				delete(n.processes, name)
			}
		})
	}
}

func (n *Node) onLetter(from guid.ID, m wire.Message) {
	if letter, ok := m.(*wire.Letter); ok && n.processes[letter.Process] != nil {
		n.processes[letter.Process].Receive(from, letter.Data)
	}
}

// processEnv is the world as one process sees it.
type processEnv struct {
	*env
	name    string
	process *process
}

func (e processEnv) Send(to guid.ID, m proc.Message) {
	if !e.process.stopped {
		e.env.Send(to, &wire.Letter{Process: e.name, Data: m.([]byte)})
	}
}

func (e processEnv) After(d time.Duration, f func()) proc.Timer {
	return e.env.After(d, func() {
		if !e.process.stopped {
			f()
		}
	})
}
