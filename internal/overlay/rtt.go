package overlay

import (
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/routing"
)

// maxRTT bounds a believable round trip. Longer ones come from pauses.
const maxRTT = 5 * time.Second

func (o *Overlay) rtt(peer guid.ID) time.Duration {
	if m := o.member(peer); m != nil {
		return m.rtt
	}
	if rtt, ok := o.table.RTT(peer); ok {
		return rtt
	}
	if a := o.memory.Find(peer); a != nil {
		return a.RTT
	}
	return routing.Unmeasured
}

// sample measures the round trip of an answer that echoes a time of ours.
func (o *Overlay) sample(peer guid.ID, echo time.Duration) { o.measured(peer, o.since(echo)) }

func (o *Overlay) measured(peer guid.ID, rtt time.Duration) {
	if rtt < 0 || rtt > maxRTT {
		return
	}
	rtt = max(rtt, time.Microsecond)
	var deviation time.Duration
	if old := o.rtt(peer); old != routing.Unmeasured {
		deviation = (rtt - old).Abs()
		rtt = old + (rtt-old)/4
	}
	if m := o.member(peer); m != nil {
		m.rtt = rtt
		m.jitter += (deviation - m.jitter) / 4
	} else if o.phase == knocking || o.notice(peer) {
		return
	}
	o.table.Offer(peer, rtt)
	if a := o.memory.Find(peer); a != nil {
		a.RTT = rtt
	}
}

// timeout is how long an answer from peer may take before it counts as missing.
func (o *Overlay) timeout(peer guid.ID) time.Duration {
	const (
		slack     = 100 * time.Millisecond // for a busy machine
		unknown   = 400 * time.Millisecond
		dialTrips = 3
	)
	rtt := o.rtt(peer)
	if rtt == routing.Unmeasured {
		rtt = unknown
	}
	if !o.net.Connected(peer) {
		return min((2+dialTrips)*rtt+slack, maxRTT)
	}
	return min(2*rtt+slack, maxRTT)
}

// stall is about how long one lost packet holds up the link to a peer: a round trip
// to notice the loss, and one to mend it. It is next to nothing on a local network.
func (o *Overlay) stall(peer guid.ID) time.Duration {
	const most = 2 * time.Second
	rtt := o.RTT(peer)
	var jitter time.Duration
	if m := o.member(peer); m != nil {
		// Jitter beyond the round trip itself comes from a busy machine, not from the link.
		jitter = min(m.jitter, rtt/4)
	}
	return min(2*rtt+4*jitter, most)
}

// typicalRTT is the mean round trip to the leaf set, whose members may be anywhere.
func (o *Overlay) typicalRTT() time.Duration {
	var sum, n time.Duration
	for _, m := range o.members {
		if m.rtt != routing.Unmeasured {
			sum, n = sum+m.rtt, n+1
		}
	}
	return sum / max(n, 1)
}
