package simcoord

import (
	"math"
	"time"

	"github.com/kringle/kringle/coord/trial"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

// network delays each message by a random time below δ, unless it injects a fault.
type network struct {
	*sim.World
	delay time.Duration
	// faults, if set, says which to inject.
	faults *trial.Plan
	// arrival is when each channel's latest message is due, if channels are FIFO.
	arrival map[[2]guid.ID]time.Duration
	sent    int
}

func newNetwork(seed uint64, delay time.Duration, fifo bool) *network {
	net := &network{World: sim.New(seed), delay: delay}
	if fifo {
		net.arrival = map[[2]guid.ID]time.Duration{}
	}
	net.Latency = func(_, _ *sim.Node) time.Duration { return 0 }
	net.Fate = net.fate
	return net
}

func (net *network) fate(from *sim.Node, to guid.ID, _ proc.Message) sim.Fate {
	net.sent++
	r := net.Rand()
	delays := 0.1 + 0.89*r.Float64()
	if p := net.faults; p != nil && !p.Calm(net.Now()) {
		if r.Float64() < p.Loss || p.Withheld(from.Self(), to) {
			return sim.Fate{Lost: true}
		}
		if r.Float64() < p.Late {
			delays = 1 + 9*r.Float64()
		}
	}
	d := time.Duration(delays * float64(net.delay))
	if net.arrival != nil {
		channel := [2]guid.ID{from.Self(), to}
		d = max(d, net.arrival[channel]+1-net.Now())
		net.arrival[channel] = net.Now() + d
	}
	return sim.Fate{Late: d}
}

// runUntil reports whether done came to hold within the limit on messages.
func (net *network) runUntil(done func() bool) bool {
	net.RunUntil(func() bool { return done() || net.sent > trial.MaxMessages }, math.MaxInt64/2-net.Now())
	return done()
}
