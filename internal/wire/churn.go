package wire

import (
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
)

func init() {
	register[Churn](27)
	register[Silent](28)
}

// Churn tells a joiner that peers keep dying, which it would take too long to see itself.
type Churn struct {
	// Since is the time since the last death in the sender's leaf set.
	Since time.Duration
}

// Code implements codec.Coder.
func (m *Churn) Code(c *codec.Codec) { codec.Int(c, &m.Since) }

// Silent says that a peer's answer to the sender is overdue.
type Silent struct {
	Peer guid.ID
	// Answer marks the reply to another Silent, which gets none itself.
	Answer bool
}

// Code implements codec.Coder.
func (m *Silent) Code(c *codec.Codec) {
	c.ID(&m.Peer)
	c.Flags(&m.Answer)
}
