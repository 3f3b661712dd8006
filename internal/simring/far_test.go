package simring_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

var farFor = flag.Duration("far-apart", time.Minute, "the simulated time for which three distant sites are under load")

const (
	sites = 3
	// Between two sites a round trip takes this long on average, and each way varies by jitter.
	roundTrip = 150 * time.Millisecond
	jitter    = 15 * time.Millisecond
	loss      = 0.01
	// TCP repeats a lost packet once later ones are acknowledged (RFC 8985). If the
	// repeat is lost too, it waits for a time-out, which doubles each time.
	fastResend, resendTimeout = roundTrip * 5 / 4, roundTrip + 200*time.Millisecond
)

// farApart spreads a ring over the sites. With tcp, a lost packet is sent again and
// holds up those behind it. Without, its message is gone, and others overtake.
func farApart(r *simring.Ring, tcp bool) {
	siteOf := map[guid.ID]int{}
	r.OnStart = func(p *simring.Peer, _ *core.Config) { siteOf[p.ID] = len(siteOf) % sites }
	r.Latency = func(from, to *sim.Node) time.Duration {
		if siteOf[from.Self()] == siteOf[to.Self()] {
			return 250 * time.Microsecond
		}
		return roundTrip/2 - jitter
	}
	type packet struct {
		sent time.Duration
		fate sim.Fate
	}
	latest := map[[2]guid.ID]packet{}
	r.Fate = func(from *sim.Node, to guid.ID, m proc.Message) sim.Fate {
		if r.Trace != nil {
			r.Trace(from, to, m)
		}
		if siteOf[from.Self()] == siteOf[to] {
			return sim.Fate{}
		}
		link := [2]guid.ID{from.Self(), to}
		before := latest[link]
		if before.sent == r.Now() {
			return before.fate // A link sends the messages of one moment together.
		}
		fate := sim.Fate{Late: time.Duration(r.Rand().Int64N(int64(2 * jitter))), Lost: r.Rand().Float64() < loss}
		if tcp {
			for wait, next := fastResend, resendTimeout; fate.Lost; wait, next = next, 2*next {
				fate.Late += wait
				fate.Lost = r.Rand().Float64() < loss
			}
			fate.Late = max(fate.Late, before.sent+before.fate.Late-r.Now())
		}
		latest[link] = packet{r.Now(), fate}
		return fate
	}
}

// countFailovers counts the elections that no leader asked for.
func countFailovers(r *simring.Ring) (count func() int) {
	type election struct {
		arc  wire.Arc
		term uint64
	}
	handedOver, failovers := map[election]bool{}, map[election]bool{}
	r.Trace = func(_ *sim.Node, _ guid.ID, message proc.Message) {
		m, ok := message.(*wire.Raft)
		switch {
		case !ok:
		case m.Type == pb.MsgTimeoutNow:
			handedOver[election{m.Arc, m.Term + 1}] = true
		case m.Type == pb.MsgVote && !handedOver[election{m.Arc, m.Term}]:
			failovers[election{m.Arc, m.Term}] = true
		}
	}
	return func() int { return len(failovers) }
}

// caller makes one kind of operation on random keys, about twice a second.
type caller struct {
	took   []time.Duration
	failed int
}

func (c *caller) run(r *simring.Ring, p *simring.Peer, op func(key string) wire.Op) {
	began := r.Now()
	p.Submit(op(fmt.Sprint("key", r.Rand().IntN(1000))), func(result wire.Result) {
		if result.Status > wire.NotFound {
			c.failed++
		}
		c.took = append(c.took, r.Now()-began)
	})
	r.After(time.Duration(r.Rand().Int64N(int64(time.Second))), func() { c.run(r, p, op) })
}

func (c *caller) roundTrips(percentile int) float64 {
	slices.Sort(c.took)
	return float64(c.took[len(c.took)*percentile/100]) / float64(roundTrip)
}

func (c *caller) String() string {
	return fmt.Sprintf("%d made, %d failed, round trips: median %.2f, p99 %.2f", len(c.took), c.failed, c.roundTrips(50), c.roundTrips(99))
}

func TestFarApart(t *testing.T) {
	for _, peers := range []int{sites, 2 * sites} {
		for _, tcp := range []bool{true, false} {
			t.Run(fmt.Sprintf("%d peers, tcp %t", peers, tcp), func(t *testing.T) { tryFarApart(t, peers, tcp) })
		}
	}
}

func tryFarApart(t *testing.T, peers int, tcp bool) {
	deaths := 0
	r := simring.New(*firstSeed, core.Config{OnOverlay: func(e overlay.Event) {
		if e.Kind == overlay.Dead {
			deaths++
		}
	}})
	farApart(r, tcp)
	must(t, r.Grow(peers))
	failovers := countFailovers(r)
	puts, gets := make([]caller, peers), make([]caller, peers)
	for i, p := range r.Peers {
		puts[i].run(r, p, func(key string) wire.Op { return put(key, "value") })
		gets[i].run(r, p, get)
	}
	r.Run(*farFor)

	t.Logf("in %v: %d false failovers, %d peers taken for dead", *farFor, failovers(), deaths)
	if failovers() > 0 {
		t.Error("a leader that was well was replaced")
	}
	for i, p := range r.Peers {
		t.Logf("peer %s: puts: %v; gets: %v", p.ID.Short(), &puts[i], &gets[i])
		// The tenth is for the disks, and for jitter, which only adds up on a link that keeps order.
		if max(puts[i].roundTrips(50), gets[i].roundTrips(50)) > 2.1 {
			t.Error("its median is over two round trips")
		}
		if tcp && puts[i].failed+gets[i].failed > 0 {
			t.Error("an operation failed though no message was lost")
		}
	}
}

func TestARealFailoverIsCounted(t *testing.T) {
	r := simring.New(1, core.Config{})
	farApart(r, true)
	must(t, r.Grow(sites))
	failovers := countFailovers(r)
	leader, followers := replicasOf(r, "k")
	leader.Crash()
	expect(t, followers[0], put("k", "v"), wire.OK)
	if failovers() == 0 {
		t.Fatal("the election was not counted")
	}
}
