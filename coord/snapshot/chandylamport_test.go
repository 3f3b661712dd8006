package snapshot_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/snapshot"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/testnet/simcoord"
)

// giver gives 10 of its 100 tokens to its successor.
type giver struct {
	coord.Place
	tokens int64
}

func (g *giver) Start() {
	g.tokens = 90
	g.Send(g.Along(1), coord.Message{Kind: "tokens", Value: 10})
}

func (g *giver) Receive(_ guid.ID, m coord.Message) { g.tokens += m.Value }

func Example() {
	var held, inFlight int64
	simcoord.Play(simcoord.Graph(coord.Ring, 1, 2, 3), 1, func(at coord.Place) coord.Process {
		g := &giver{Place: at}
		s := &snapshot.ChandyLamport[int64]{Place: at, Computation: g, State: func() int64 { return g.tokens }}
		s.Done = func(part snapshot.Part[int64]) {
			held += part.State
			for _, l := range part.InFlight {
				inFlight += l.Value
			}
		}
		at.After(time.Microsecond, s.Record)
		return s
	})
	fmt.Println(held, "held and", inFlight, "in flight")
	// Output: 270 held and 30 in flight
}

// counts are the messages sent to, and received from, each neighbour.
type counts struct{ sent, received map[guid.ID]int64 }

// talker numbers its messages on each channel.
type talker struct {
	coord.Place
	counts
	left int
}

func (t *talker) Start() {
	if t.left--; t.left >= 0 {
		to := t.Neighbours()[t.Rand().IntN(len(t.Neighbours()))]
		t.sent[to]++
		t.Send(to, coord.Message{Kind: "talk", Value: t.sent[to]})
		t.After(t.Delay/4, t.Start)
	}
}

func (t *talker) Receive(from guid.ID, _ coord.Message) { t.received[from]++ }

// On each channel, what was sent before the cut was received before it or is
// recorded in flight, once and in order.
func TestTheCutIsConsistent(t *testing.T) {
	for seed := range uint64(200) {
		g := simcoord.Graph(coord.Topologies()[seed%7], []uint32{1, 2, 3, 4, 5, 6}[:2+seed%5]...)
		parts := map[guid.ID]snapshot.Part[counts]{}
		simcoord.Play(g, seed, func(at coord.Place) coord.Process {
			talk := &talker{at, counts{map[guid.ID]int64{}, map[guid.ID]int64{}}, 16}
			s := &snapshot.ChandyLamport[counts]{
				Place: at, Computation: talk, Done: func(p snapshot.Part[counts]) { parts[at.Self()] = p },
				State: func() counts { return counts{maps.Clone(talk.sent), maps.Clone(talk.received)} },
			}
			at.After(time.Duration(1+at.Rand().Int64N(int64(8*at.Delay))), s.Record)
			return s
		})
		for _, to := range g.Members {
			for _, from := range g.Neighbours(to) {
				var got, want []int64
				for _, l := range parts[to].InFlight {
					if l.Peer == from {
						got = append(got, l.Value)
					}
				}
				sent, received := parts[from].State.sent[to], parts[to].State.received[from]
				for k := received + 1; k <= sent; k++ {
					want = append(want, k)
				}
				if len(parts) != len(g.Members) || received > sent || !slices.Equal(got, want) {
					t.Fatalf("seed %d: %d sent, %d received, %v in flight", seed, sent, received, got)
				}
			}
		}
	}
}
