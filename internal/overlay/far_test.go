package overlay_test

import (
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

const (
	farRTT = 150 * time.Millisecond
	jitter = 30 * time.Millisecond
)

// farFates are links with jitter that lose one packet in a hundred.
var farFates = map[string]func(r *ring) func(from, to guid.ID, m proc.Message) sim.Fate{
	"messages lost": func(r *ring) func(_, _ guid.ID, _ proc.Message) sim.Fate {
		return func(_, _ guid.ID, _ proc.Message) sim.Fate {
			return sim.Fate{Lost: r.Rand().IntN(100) == 0, Late: time.Duration(r.Rand().Int64N(int64(jitter)))}
		}
	},
	// TCP sends a lost packet again, each time after twice the wait, and all that
	// follows it on the link waits too.
	"links stalled": func(r *ring) func(_, _ guid.ID, _ proc.Message) sim.Fate {
		clearAt := map[[2]guid.ID]time.Duration{}
		return func(from, to guid.ID, _ proc.Message) sim.Fate {
			late := time.Duration(r.Rand().Int64N(int64(jitter)))
			for wait := farRTT + 200*time.Millisecond; r.Rand().IntN(100) == 0; wait *= 2 {
				late += wait
			}
			link := [2]guid.ID{from, to}
			clearAt[link] = max(clearAt[link], r.Now()+late)
			return sim.Fate{Late: clearAt[link] - r.Now()}
		}
	},
}

func TestPeersFarApartBuryOnlyTheDead(t *testing.T) {
	for name, fate := range farFates {
		t.Run(name, func(t *testing.T) {
			seeds(t, 1, overlay.Config{}, func(r *ring) {
				r.Latency = func(_, _ *sim.Node) time.Duration { return farRTT / 2 }
				r.grow(6)
				r.fate = fate(r)
				r.Run(time.Hour)
				suspected, dead := r.count(overlay.Suspected), r.count(overlay.Dead)
				r.t.Logf("%d suspicions and %d deaths in an hour", suspected, dead)
				if dead > 0 || suspected > 60 {
					r.t.Fail()
				}
				r.peers[0].node.Crash()
				r.converge(10 * time.Second)
			})
		})
	}
}
