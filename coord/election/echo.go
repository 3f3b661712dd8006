package election

import (
	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// The kinds of message of Echo. ID names the wave.
const (
	Explore = "explore"
	// Echoed has in Value the height of the sender's subtree.
	Echoed = "echo"
)

// Echo is the echo algorithm with extinction, for any connected graph. Every
// process starts a wave, and joins any higher wave that reaches it. Only the
// highest wave returns, and it leaves behind a spanning tree. It costs O(nE)
// messages at worst.
//
// Only the leader reports, with the tree's height in Value. It can tell the
// others along the tree.
type Echo struct {
	coord.Place
	// Parent and Children are final once the leader has reported. The leader's
	// Parent is zero.
	Parent   guid.ID
	Children []guid.ID

	wave    guid.ID
	awaited int
	height  int64
}

// Start implements coord.Process.
func (e *Echo) Start() { e.join(e.Self(), guid.ID{}) }

func (e *Echo) join(wave, parent guid.ID) {
	e.wave, e.Parent, e.Children, e.awaited, e.height = wave, parent, nil, 0, 0
	for _, peer := range e.Neighbours() {
		if peer != parent {
			e.Send(peer, coord.Message{Kind: Explore, ID: wave})
			e.awaited++
		}
	}
	e.echo()
}

// Receive implements coord.Process.
func (e *Echo) Receive(from guid.ID, m coord.Message) {
	switch {
	case e.wave.Less(m.ID):
		e.join(m.ID, from)
	case e.wave == m.ID:
		if m.Kind == Echoed {
			e.Children = append(e.Children, from)
			e.height = max(e.height, m.Value+1)
		}
		e.awaited--
		e.echo()
	}
}

func (e *Echo) echo() {
	switch {
	case e.awaited != 0:
	case e.Parent.IsZero():
		e.Report(coord.Outcome{Kind: coord.Elected, ID: e.Self(), Value: e.height})
	default:
		e.Send(e.Parent, coord.Message{Kind: Echoed, ID: e.wave, Value: e.height})
	}
}
