// Package synchronizer runs a coord.Synchronous algorithm, unchanged, on a network
// that is not synchronous, with the result that a lock-step run would give.
//
// ABD relies on bounded delays. Alpha, Beta and Gamma rely on no timing, and so
// wait for ever on a silent process. They rest on one notion: a process is safe
// in a tick once all that it sent in that tick has been acknowledged. When all
// its neighbours are safe, a process has all of the tick's messages.
//
// A synchronizer's own messages give their tick in Round.
package synchronizer

import (
	"cmp"
	"slices"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// The kinds of message that several synchronizers send.
const (
	Ack  = "ack"
	Safe = "safe"
	Next = "next"
)

// Finished is the outcome that each process reports after the last tick.
const Finished = "finished"

// Job is a synchronous algorithm at one process, and how long it runs.
type Job struct {
	coord.Place
	Algorithm coord.Synchronous
	// Ticks is at least 1, and the same at every process.
	Ticks int

	tick    int // the tick that is open; 0 before the first
	closed  int // the latest tick that has closed
	unacked int
	inboxes map[int][]coord.Letter // a neighbour may be a tick ahead
}

// open sends the next tick's messages. After the last tick it reports false.
func (j *Job) open() bool {
	if j.tick++; j.tick > j.Ticks {
		j.Report(coord.Outcome{Kind: Finished, Round: j.Ticks})
		return false
	}
	for i, l := range j.Algorithm.Send(j.tick) {
		l.Tick, l.Seq = j.tick, i
		j.Send(l.Peer, l.Message)
		j.unacked++
	}
	return true
}

// close hands the open tick's messages to the algorithm.
func (j *Job) close() {
	j.closed = j.tick
	inbox := j.inboxes[j.tick]
	delete(j.inboxes, j.tick)
	j.Algorithm.Receive(j.tick, inOrder(inbox))
}

// inOrder hides the order of arrival from the algorithm.
func inOrder(inbox []coord.Letter) []coord.Letter {
	slices.SortStableFunc(inbox, func(a, b coord.Letter) int {
		return cmp.Or(a.Peer.Compare(b.Peer), cmp.Compare(a.Seq, b.Seq))
	})
	for i := range inbox {
		inbox[i].Tick, inbox[i].Seq = 0, 0
	}
	return inbox
}

func (j *Job) keep(from guid.ID, m coord.Message) {
	if j.inboxes == nil {
		j.inboxes = map[int][]coord.Letter{}
	}
	j.inboxes[m.Tick] = append(j.inboxes[m.Tick], coord.Letter{Peer: from, Message: m})
}

// acked is a Job whose messages are acknowledged.
type acked struct {
	Job
	signals map[int]map[string]int // counted by tick and kind
}

func newAcked(j Job) acked { return acked{Job: j, signals: map[int]map[string]int{}} }

func (a *acked) receive(from guid.ID, m coord.Message) {
	switch {
	case m.Tick > 0:
		a.keep(from, m)
		a.Send(from, coord.Message{Kind: Ack, Round: m.Tick})
	case m.Kind == Ack:
		a.unacked--
	default:
		delete(a.signals, a.tick-1)
		if a.signals[m.Round] == nil {
			a.signals[m.Round] = map[string]int{}
		}
		a.signals[m.Round][m.Kind]++
	}
}

func (a *acked) safe() bool { return a.unacked == 0 }

// heard reports whether n signals of a kind have come for the open tick.
func (a *acked) heard(kind string, n int) bool { return a.signals[a.tick][kind] >= n }

func (a *acked) signal(to []guid.ID, kind string) {
	a.SendAll(to, coord.Message{Kind: kind, Round: a.tick})
}
