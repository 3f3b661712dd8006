package synchronizer

import (
	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// Alpha is Awerbuch's α: message, ack, and then safe to each neighbour. A tick
// takes 3δ and 2E safe messages.
type Alpha struct {
	acked
	told bool // it has said that it is safe
}

// NewAlpha returns the process that runs j.
func NewAlpha(j Job) *Alpha { return &Alpha{acked: newAcked(j)} }

// Start implements coord.Process.
func (s *Alpha) Start() {
	s.open()
	s.advance()
}

// Receive implements coord.Process.
func (s *Alpha) Receive(from guid.ID, m coord.Message) {
	s.receive(from, m)
	s.advance()
}

func (s *Alpha) advance() {
	for s.tick <= s.Ticks {
		switch {
		case !s.told && s.safe():
			s.signal(s.Neighbours(), Safe)
			s.told = true
		case s.told && s.heard(Safe, len(s.Neighbours())):
			s.close()
			s.open()
			s.told = false
		default:
			return
		}
	}
}
