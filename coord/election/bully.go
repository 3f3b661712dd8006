package election

import (
	"slices"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// Reply tells a lower process that a higher one lives and takes over.
const Reply = "reply"

// Bully is Garcia-Molina's election, for a complete graph with bounded delays.
// The highest live ID wins. It costs O(n²) messages.
//
// Attempts are numbered in Round, and a process joins each only once. Otherwise
// every slow election message would set off a whole new election.
type Bully struct {
	coord.Place

	attempt int
	asking  bool // it has called an election, and has had no reply
	leader  guid.ID
	dead    []guid.ID
	alarm   coord.Alarm
}

// Start implements coord.Process.
func (b *Bully) Start() {
	if b.Initiator {
		b.startOver()
	}
}

// Crashed implements coord.Watcher.
func (b *Bully) Crashed(peer guid.ID) {
	b.dead = append(b.dead, peer)
	if peer == b.leader || b.attempt == 0 {
		b.startOver()
	}
}

func (b *Bully) startOver() { b.call(b.attempt + 1) }

// call challenges all higher processes, and wins unless one replies in time.
func (b *Bully) call(attempt int) {
	b.attempt, b.leader, b.asking = attempt, guid.ID{}, false
	for _, peer := range b.Neighbours() {
		if b.Self().Less(peer) {
			b.Send(peer, coord.Message{Kind: Election, Round: attempt})
			b.asking = true
		}
	}
	if b.asking {
		b.alarm.Set(b, 2*b.Delay, b.win)
	} else {
		b.win()
	}
}

func (b *Bully) win() {
	b.SendAll(b.Neighbours(), coord.Message{Kind: Leader, ID: b.Self(), Round: b.attempt})
	b.follow(b.Self())
}

func (b *Bully) follow(leader guid.ID) {
	b.alarm.Stop()
	b.leader, b.asking = leader, false
	b.Report(coord.Outcome{Kind: coord.Elected, ID: leader, Round: b.attempt})
}

// Receive implements coord.Process.
func (b *Bully) Receive(from guid.ID, m coord.Message) {
	switch m.Kind {
	case Election:
		b.Send(from, coord.Message{Kind: Reply, Round: m.Round})
		if m.Round > b.attempt {
			b.call(m.Round)
		}
	case Reply:
		if b.asking && m.Round == b.attempt {
			// The highest hears the call within δ, waits 2δ, and is heard within δ.
			b.asking = false
			b.alarm.Set(b, 4*b.Delay, b.startOver)
		}
	case Leader:
		b.attempt = max(b.attempt, m.Round)
		if from.Less(b.Self()) || slices.Contains(b.dead, from) {
			b.startOver() // a lower one took this process for dead, or the news is stale
		} else {
			b.follow(from)
		}
	}
}
