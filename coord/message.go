package coord

import (
	"fmt"
	"strings"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
)

// Message is the textbook's ⟨kind, arguments⟩. Each algorithm says which fields
// its kinds use. Nobody may change Path or Data once a message is sent.
type Message struct {
	Kind  string
	ID    guid.ID
	Round int
	Value int64
	Path  []guid.ID
	Data  []byte

	// Tick and Seq are set by a synchronizer on the messages that it carries.
	Tick, Seq int
}

// MaxPath bounds a message's Path on a live ring.
const MaxPath = 1024

// Code lists the fields for the wire.
func (m *Message) Code(c *codec.Codec) {
	c.String(&m.Kind)
	c.ID(&m.ID)
	codec.Int(c, &m.Round)
	codec.Int(c, &m.Value)
	codec.Slice(c, &m.Path, MaxPath, (*codec.Codec).ID)
	c.Bytes(&m.Data)
	codec.Int(c, &m.Tick)
	codec.Int(c, &m.Seq)
}

// String writes the kind and the fields that are set.
func (m Message) String() string {
	text := describe(m.Kind, m.ID, m.Value, m.Path, m.Round)
	if m.Tick != 0 {
		text += fmt.Sprintf(" tick=%d", m.Tick)
	}
	return text
}

// Outcome is something that a process has concluded. Each algorithm says which
// fields its kinds use.
type Outcome struct {
	Kind  string    `json:"kind"`
	ID    guid.ID   `json:"id,omitzero"`
	Round int       `json:"round,omitempty"`
	Value int64     `json:"value,omitempty"`
	Peers []guid.ID `json:"peers,omitempty"`
	Text  string    `json:"text,omitempty"`
}

// The kinds of outcome that several algorithms report.
const (
	// Elected names the leader in ID.
	Elected = "elected"
	// Decided gives a decision in Value.
	Decided = "decided"
)

// String writes the kind and the fields that are set.
func (o Outcome) String() string {
	return strings.TrimSpace(describe(o.Kind, o.ID, o.Value, o.Peers, o.Round) + " " + o.Text)
}

func describe(kind string, id guid.ID, value int64, peers []guid.ID, round int) string {
	text := kind
	if !id.IsZero() {
		text += " " + Name(id)
	}
	if value != 0 {
		text += fmt.Sprintf(" value=%d", value)
	}
	if len(peers) > 0 {
		text += " [" + Names(peers) + "]"
	}
	if round != 0 {
		text += fmt.Sprintf(" round=%d", round)
	}
	return text
}

// Names writes a list of IDs for people, and cuts a long one short.
func Names(ids []guid.ID) string {
	const most = 12
	var names []string
	for _, id := range ids[:min(len(ids), most)] {
		names = append(names, Name(id))
	}
	if len(ids) > most {
		names = append(names, fmt.Sprintf("and %d more", len(ids)-most))
	}
	return strings.Join(names, ", ")
}

// Letter is a message with the process at its other end.
type Letter struct {
	Peer guid.ID
	Message
}

// Synchronous is one process's part in an algorithm that runs in lock-step. In
// each tick, counted from 1, all processes send, and then all receive what was
// sent. It must not use its Place to send, set timers or read the time.
type Synchronous interface {
	// Send returns the tick's messages, each to a neighbour.
	Send(tick int) []Letter
	// Receive takes the tick's messages, ordered by sender and then as sent.
	Receive(tick int, inbox []Letter)
}
