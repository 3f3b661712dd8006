package election

import (
	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// The sides of a coin, as kinds of message.
const (
	Heads = "heads"
	Tails = "tails"
)

// Anonymous is an election for a one-way ring with FIFO channels, whose processes
// have no IDs but know n. No deterministic rule can tell them apart, so in each
// round every candidate tosses a coin and sends it round the ring. Those with
// heads survive, and a round that nobody survives is repeated. It takes O(log n)
// rounds on average.
//
// Value counts a message's hops, which is how a process knows its own coin.
type Anonymous struct {
	coord.Place

	round int
	heads int // seen in this round
}

// Start implements coord.Process.
func (a *Anonymous) Start() { a.toss() }

func (a *Anonymous) toss() {
	a.round++
	a.heads = 0
	side := Tails
	if a.Rand().IntN(2) == 0 {
		side = Heads
	}
	a.pass(coord.Message{Kind: side, Round: a.round})
}

func (a *Anonymous) pass(m coord.Message) {
	m.Value++
	a.Send(a.Along(1), m)
}

// Receive implements coord.Process.
func (a *Anonymous) Receive(_ guid.ID, m coord.Message) {
	switch m.Kind {
	case Heads:
		a.heads++
	case Leader:
		// The process knows the leader only as so many hops back.
		a.Report(coord.Outcome{Kind: coord.Elected, ID: a.Along(-int(m.Value)), Round: m.Round})
	}
	// Coins cannot overtake each other, so its own comes home last of the round.
	switch {
	case m.Value < int64(a.N()):
		a.pass(m)
	case m.Kind == Heads && a.heads == 1:
		a.pass(coord.Message{Kind: Leader, Round: a.round})
	case m.Kind == Heads, m.Kind == Tails && a.heads == 0:
		a.toss()
	}
}
