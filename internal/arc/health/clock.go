package health

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// maxRoundTrip is the age beyond which an echo is taken for one of another run's stamps.
const maxRoundTrip = time.Minute

// clock bounds what another peer's wall clock read when this peer's monotonic one read 0.
// A reading alone is no more than a lower bound, since nobody knows how long it travelled.
// So it comes with the echo of a stamp of this peer's, after which it must have been taken.
type clock struct {
	known     bool
	low, high wire.Millis
	// stamp is the last one that the peer has sent.
	stamp uint64
}

func (m *Monitor) elapsed() wire.Millis { return wire.Millis(m.env.Now().Milliseconds()) }

// Stamp returns the present moment in a form that only this run of this peer can read.
func (m *Monitor) Stamp() uint64 { return m.stampBase + uint64(m.elapsed()) }

// NoteStamp keeps a peer's stamp for Echo.
func (m *Monitor) NoteStamp(id guid.ID, stamp uint64) { m.get(id).clock.stamp = stamp }

// Echo returns the stamp to send to a peer with a reading of this one's clock.
func (m *Monitor) Echo(id guid.ID) uint64 { return m.get(id).clock.stamp }

// SetClock takes in a reading of a peer's wall clock.
func (m *Monitor) SetClock(id guid.ID, reading wire.Millis, echo uint64) {
	roundTrip := m.Stamp() - echo
	if roundTrip > uint64(maxRoundTrip.Milliseconds()) {
		return
	}
	// Both clocks are cut to whole milliseconds.
	low := reading - m.elapsed() - 1
	high := low + wire.Millis(roundTrip) + 2
	c := &m.get(id).clock
	// Bounds that overlap are of a steady clock, and narrow each other. Others show that it
	// has drifted or was set.
	if c.known && low <= c.high && c.low <= high {
		low, high = max(low, c.low), min(high, c.high)
	}
	c.known, c.low, c.high = true, low, high
}

// Time returns the middle of the clocks of this peer and of an arc's other voters.
func (m *Monitor) Time(members wire.Members) wire.Time {
	own, elapsed := wire.Millis(m.env.Clock().UnixMilli()), m.elapsed()
	lows := append(make([]wire.Millis, 0, 16), own)
	highs := append(make([]wire.Millis, 0, 16), own)
	for _, member := range members {
		p := m.byID[member.Peer]
		if p == nil || !p.clock.known || member.Seat == wire.Learner {
			continue
		}
		low, high := p.clock.low+elapsed-1, p.clock.high+elapsed+1
		// A clock that may agree with this one is taken to, so that a TTL is not longer by
		// a round trip.
		if low <= own && own <= high {
			high = own
		}
		lows, highs = append(lows, low), append(highs, high)
	}
	slices.Sort(lows)
	slices.Sort(highs)
	return wire.Time{Earlier: lows[(len(lows)-1)/2], Later: highs[len(highs)/2]}
}
