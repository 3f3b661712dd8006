package election

import (
	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// Peterson is Franklin's idea on a one-way ring with FIFO channels. A process
// cannot hear its successor, so it plays its predecessor's part: it learns the
// aliases of the two active processes before it, and takes over the nearer one
// if that is the highest of the three. The winner holds the highest alias, which
// need not be its own ID. Each of at most ⌊log₂ n⌋+1 rounds costs 2n messages,
// but the last only n.
type Peterson struct {
	coord.Place

	round   int
	passive bool
	alias   guid.ID
	nearer  guid.ID // the first alias heard in this round, or zero
}

// Alias is the kind of outcome in which the winner reports its alias, in ID.
const Alias = "alias"

// Start implements coord.Process.
func (p *Peterson) Start() { p.nextRound(p.Self()) }

func (p *Peterson) nextRound(alias guid.ID) {
	p.round++
	p.alias, p.nearer = alias, guid.ID{}
	p.Send(p.Along(1), coord.Message{Kind: Election, ID: alias, Round: p.round})
}

// Receive implements coord.Process.
func (p *Peterson) Receive(_ guid.ID, m coord.Message) {
	switch {
	case m.Kind == Leader:
		p.Report(coord.Outcome{Kind: coord.Elected, ID: m.ID, Round: m.Round})
		if m.ID != p.Self() {
			p.Send(p.Along(1), m)
		}
	case p.passive:
		p.Send(p.Along(1), m)
	case p.nearer.IsZero() && m.ID == p.alias: // nobody else is active
		p.Report(coord.Outcome{Kind: Alias, ID: p.alias})
		p.Send(p.Along(1), coord.Message{Kind: Leader, ID: p.Self(), Round: p.round})
	case p.nearer.IsZero():
		p.nearer = m.ID
		p.Send(p.Along(1), m)
	case p.alias.Less(p.nearer) && m.ID.Less(p.nearer):
		p.nextRound(p.nearer)
	default:
		p.passive = true
	}
}
