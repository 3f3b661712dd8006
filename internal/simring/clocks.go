package simring

import (
	"slices"
	"time"

	"github.com/kringle/kringle/internal/arc"
)

// clockPrecision is how well peers know each other's clocks on a sound network:
// the longest latency, twice through a relay, and the jitter that they ignore.
const clockPrecision = 60 * time.Millisecond

// clocks is what the faults have done to time so far. It says how far from its
// TTL a key may end.
type clocks struct {
	// wrong holds the peers whose clock has been wrong.
	wrong []*Peer
	// behind and ahead are the greatest errors.
	behind, ahead time.Duration
	// soleVoter says that some arc has had only one clock to go by.
	soleVoter bool

	longestFreeze, longestLag time.Duration
	noisy                     bool
}

// early holds the store to its promise that one wrong clock ends no key early.
func (c *clocks) early() time.Duration {
	if len(c.wrong) == 1 && !c.soleVoter {
		return clockPrecision
	}
	return clockPrecision + c.behind + c.ahead
}

// late allows for wrong clocks, and for readings of clocks that were held up on their way.
func (c *clocks) late() time.Duration {
	late := clockPrecision + c.behind + c.ahead + c.longestFreeze + c.longestLag
	if c.noisy {
		late += longestNoise
	}
	return late
}

// ClockError is how far apart the peers' clocks have been.
func (t *Trial) ClockError() time.Duration { return t.clocks.behind + t.clocks.ahead }

func (t *Trial) noteVoters(e arc.Event) {
	t.clocks.soleVoter = t.clocks.soleVoter || len(e.Peers) == 1
}

// setClock makes a clock wrong by up to two hours.
func (t *Trial) setClock(p *Peer) bool {
	if p.Guest {
		return false
	}
	c := &t.clocks
	p.Node.Skew = byMagnitude(t.Rand(), 18) * pick[time.Duration](t.Rand(), 1, -1)
	c.behind, c.ahead = max(c.behind, -p.Node.Skew), max(c.ahead, p.Node.Skew)
	if !slices.Contains(c.wrong, p) {
		c.wrong = append(c.wrong, p)
	}
	return true
}

func (t *Trial) setOneClock(p *Peer) bool {
	return (len(t.clocks.wrong) == 0 || t.clocks.wrong[0] == p) && t.setClock(p)
}
