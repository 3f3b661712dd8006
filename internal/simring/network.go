package simring

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

// longestNoise bounds how late Noise makes a message.
const longestNoise = 2048 * time.Millisecond

// path is one direction between two peers.
type path struct{ from, to guid.ID }

func (r *Ring) fate(from *sim.Node, to guid.ID, m proc.Message) sim.Fate {
	if r.Trace != nil {
		r.Trace(from, to, m)
	}
	if r.bans[path{from.Self(), to}] {
		return sim.Fate{Lost: true}
	}
	receiver := r.byID[to]
	if receiver == nil {
		return sim.Fate{Lost: true}
	}
	fate, relayed := r.throughFirewall(from, receiver)
	fate.Late += receiver.Lag
	if !relayed {
		fate.Lost = r.cuts[path{from.Self(), to}]
	}
	if r.Noise > 0 && r.Rand().Float64() < 3*r.Noise {
		delay := longestNoise >> r.Rand().IntN(12)
		switch r.Rand().IntN(3) {
		case 0:
			fate.Lost = true
		case 1:
			fate.Late += delay
		default:
			fate.Again = delay
		}
	}
	return fate
}

// Cut drops all messages from any of one group to any of the other.
func (r *Ring) Cut(from, to []*Peer) {
	for _, a := range from {
		for _, b := range to {
			if a != b {
				r.cuts[path{a.ID, b.ID}] = true
			}
		}
	}
}

// Isolate cuts a group off from all other peers, both ways.
func (r *Ring) Isolate(group ...*Peer) {
	rest := r.where(func(p *Peer) bool { return !slices.Contains(group, p) })
	r.Cut(group, rest)
	r.Cut(rest, group)
}

// Heal undoes all cuts.
func (r *Ring) Heal() { clear(r.cuts) }
