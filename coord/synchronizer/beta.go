package synchronizer

import (
	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/election"
	"github.com/kringle/kringle/guid"
)

// Rooted is the outcome in which the root of Beta's tree reports, in Value, the
// tree's height.
const Rooted = "rooted"

// Beta is Awerbuch's β: safe goes up a spanning tree, and next comes down it. A
// tick takes 2(n-1) such messages and (2+2·height)δ. First an election builds
// the tree, and a wave of next opens the first tick.
type Beta struct {
	acked
	tree election.Echo
	told bool // it has said that its subtree is safe
}

// NewBeta returns the process that runs j.
func NewBeta(j Job) *Beta {
	s := &Beta{acked: newAcked(j), told: true}
	s.tree.Place = j.Place
	s.tree.Report = func(o coord.Outcome) {
		s.Report(coord.Outcome{Kind: Rooted, Value: o.Value})
		s.next()
	}
	return s
}

// Start implements coord.Process.
func (s *Beta) Start() {
	s.tree.Start()
	s.advance()
}

// Receive implements coord.Process.
func (s *Beta) Receive(from guid.ID, m coord.Message) {
	if m.Tick == 0 && (m.Kind == election.Explore || m.Kind == election.Echoed) {
		s.tree.Receive(from, m)
	} else {
		s.receive(from, m)
	}
	s.advance()
}

func (s *Beta) advance() {
	for s.tick <= s.Ticks {
		switch {
		case !s.told && s.safe() && s.heard(Safe, len(s.tree.Children)):
			if s.told = true; s.tree.Parent.IsZero() {
				s.next()
			} else {
				s.signal([]guid.ID{s.tree.Parent}, Safe)
			}
		case s.told && s.heard(Next, 1):
			s.next()
		default:
			return
		}
	}
}

func (s *Beta) next() {
	s.signal(s.tree.Children, Next)
	if s.tick > 0 {
		s.close()
	}
	s.open()
	s.told = false
}
