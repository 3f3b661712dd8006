package wire

import (
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
)

// MaxPeerList bounds each list of peers in the overlay's messages.
const MaxPeerList = 512

func init() {
	register[Greet](16)
	register[Greeting](17)
	register[Welcome](18)
	register[Meet](19)
	register[Beat](20)
	register[Gone](21)
	register[Ping](22)
	register[Pong](23)
	register[RowAsk](24)
	register[Row](25)
}

func codePeerList(c *codec.Codec, peers *[]guid.ID) {
	codec.Slice(c, peers, MaxPeerList, (*codec.Codec).Peer)
}

// Greet asks for a place in the receiver's leaf set, and for its members.
type Greet struct {
	// Sent, here and elsewhere, is the sender's time, which the answer echoes.
	Sent time.Duration
	// Guest asks for the members only.
	Guest bool
	// Missed says that the sender had given the receiver up for dead.
	Missed bool
}

// Code implements codec.Coder.
func (m *Greet) Code(c *codec.Codec) {
	codec.Int(c, &m.Sent)
	c.Flags(&m.Guest, &m.Missed)
}

// Greeting answers Greet.
type Greeting struct {
	Echo    time.Duration
	LeafSet []guid.ID
}

// Code implements codec.Coder.
func (m *Greeting) Code(c *codec.Codec) {
	codec.Int(c, &m.Echo)
	codePeerList(c, &m.LeafSet)
}

// Welcome admits a joiner. It comes from the root of the joiner's GUID.
type Welcome struct{ LeafSet []guid.ID }

// Code implements codec.Coder.
func (m *Welcome) Code(c *codec.Codec) { codePeerList(c, &m.LeafSet) }

// Meet says that the sender is ready, and shares the round trip that it measured.
type Meet struct{ RTT time.Duration }

// Code implements codec.Coder.
func (m *Meet) Code(c *codec.Codec) { codec.Int(c, &m.RTT) }

// Beat is a heartbeat to a ring neighbour.
type Beat struct {
	Sent time.Duration
	// Echo is the Sent of the receiver's last Beat plus the time since it came, or zero.
	Echo time.Duration
	// LeafSet is there after a change, and now and then.
	LeafSet []guid.ID
}

// Code implements codec.Coder.
func (m *Beat) Code(c *codec.Codec) {
	codec.Int(c, &m.Sent)
	codec.Int(c, &m.Echo)
	codePeerList(c, &m.LeafSet)
}

// Gone reports a death or, if Peer is the sender, a graceful leave.
type Gone struct {
	Peer guid.ID
	// LeafSet is the sender's, from which receivers fill the vacant place.
	LeafSet []guid.ID
}

// Code implements codec.Coder.
func (m *Gone) Code(c *codec.Codec) {
	c.ID(&m.Peer)
	codePeerList(c, &m.LeafSet)
}

// Ping probes a peer, or measures the round trip to it.
type Ping struct {
	Sent  time.Duration
	Guest bool
}

// Code implements codec.Coder.
func (m *Ping) Code(c *codec.Codec) {
	codec.Int(c, &m.Sent)
	c.Flags(&m.Guest)
}

// Pong answers Ping.
type Pong struct {
	Echo time.Duration
	// Bar is the round trip below which the sender's table wants a Meet.
	Bar time.Duration
}

// Code implements codec.Coder.
func (m *Pong) Code(c *codec.Codec) {
	codec.Int(c, &m.Echo)
	codec.Int(c, &m.Bar)
}

// RowAsk asks for one row of the receiver's table.
type RowAsk struct{ Row uint8 }

// Code implements codec.Coder.
func (m *RowAsk) Code(c *codec.Codec) { codec.Uint(c, &m.Row) }

// Row answers RowAsk.
type Row struct{ Peers []guid.ID }

// Code implements codec.Coder.
func (m *Row) Code(c *codec.Codec) { codePeerList(c, &m.Peers) }
