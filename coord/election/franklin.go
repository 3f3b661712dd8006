package election

import (
	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// Franklin is the election for a two-way ring, as a synchronous algorithm. In
// each round an active process compares its ID with those of the nearest active
// process on each side, and stays active only if its own is the highest. So at
// least half drop out, and each of at most ⌊log₂ n⌋+1 rounds costs 2n messages.
//
// Value is a message's direction along the ring: 1 or -1.
type Franklin struct {
	coord.Place

	round   int
	passive bool
	// A neighbour may be a round ahead, so IDs queue, by their direction.
	forward, backward []coord.Message
	outbox            []coord.Letter
}

// Send implements coord.Synchronous.
func (f *Franklin) Send(tick int) []coord.Letter {
	if tick == 1 {
		f.nextRound()
	}
	out := f.outbox
	f.outbox = nil
	return out
}

func (f *Franklin) pass(m coord.Message) {
	f.outbox = append(f.outbox, coord.Letter{Peer: f.Along(int(m.Value)), Message: m})
}

func (f *Franklin) nextRound() {
	f.round++
	if f.N() == 1 {
		f.Report(coord.Outcome{Kind: coord.Elected, ID: f.Self(), Round: f.round})
		return
	}
	for _, direction := range []int64{1, -1} {
		f.pass(coord.Message{Kind: Election, ID: f.Self(), Round: f.round, Value: direction})
	}
}

// Receive implements coord.Synchronous.
func (f *Franklin) Receive(_ int, inbox []coord.Letter) {
	for _, l := range inbox {
		switch {
		case l.Kind == Leader && l.ID == f.Self(): // the news has been all round
		case l.Kind == Leader:
			f.announce(l.ID, l.Round)
		case l.Value > 0:
			f.forward = append(f.forward, l.Message)
		default:
			f.backward = append(f.backward, l.Message)
		}
	}
	for !f.passive && len(f.forward) > 0 && len(f.backward) > 0 {
		left, right := f.forward[0].ID, f.backward[0].ID
		f.forward, f.backward = f.forward[1:], f.backward[1:]
		switch {
		case left == f.Self():
			f.announce(left, f.round)
		case left.Less(f.Self()) && right.Less(f.Self()):
			f.nextRound()
		default:
			f.passive = true
		}
	}
	if f.passive {
		for _, m := range append(f.forward, f.backward...) {
			f.pass(m)
		}
		f.forward, f.backward = nil, nil
	}
}

func (f *Franklin) announce(leader guid.ID, round int) {
	f.Report(coord.Outcome{Kind: coord.Elected, ID: leader, Round: round})
	f.pass(coord.Message{Kind: Leader, ID: leader, Round: round, Value: 1})
}
