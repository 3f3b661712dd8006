package synchronizer

import (
	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// The kinds of message that Gamma adds.
const (
	ClusterSafe   = "cluster-safe"
	NeighbourSafe = "neighbour-safe"
	Ready         = "ready"
)

// Gamma is Awerbuch's γ: β inside each cluster, and α between clusters. With c
// clusters and P links between them, a tick takes 4(n-c)+2P messages and
// (3+4·height)δ.
type Gamma struct {
	acked
	role  Role
	stage int // how many of the tick's four waves have passed this process
}

// NewGamma returns the process that runs j. All must be given equal clusters.
func NewGamma(j Job, c Clusters) *Gamma {
	return &Gamma{acked: newAcked(j), role: c.Roles[j.Self()]}
}

// Start implements coord.Process.
func (s *Gamma) Start() {
	s.open()
	s.advance()
}

// Receive implements coord.Process.
func (s *Gamma) Receive(from guid.ID, m coord.Message) {
	s.receive(from, m)
	s.advance()
}

func (s *Gamma) advance() {
	up, down, across := s.role.Parent, s.role.Children, s.role.Links
	for s.tick <= s.Ticks {
		switch {
		case s.stage == 0 && s.safe() && s.heard(Safe, len(down)):
			s.signal(up, Safe)
		case s.stage == 1 && s.heard(ClusterSafe, len(up)):
			s.signal(down, ClusterSafe)
			s.signal(across, NeighbourSafe)
		case s.stage == 2 && s.heard(NeighbourSafe, len(across)) && s.heard(Ready, len(down)):
			s.signal(up, Ready)
		case s.stage == 3 && s.heard(Next, len(up)):
			s.signal(down, Next)
			s.close()
			s.open()
		default:
			return
		}
		s.stage = (s.stage + 1) % 4
	}
}
