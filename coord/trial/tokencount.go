package trial

import (
	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/run"
	"github.com/kringle/kringle/coord/snapshot"
	"github.com/kringle/kringle/guid"
)

// The computation whose snapshot is taken: processes give each other tokens.
const (
	tokensEach = 100
	giftsEach  = 4
	giftKind   = "tokens"
	// The outcomes give a number of tokens in Value.
	held     = run.RecordedKind
	inFlight = "in-flight"
)

func tokenCount() Algorithm {
	return Algorithm{
		Name: "snapshot", Summary: "Chandy-Lamport: count tokens while they move", Cost: "one marker per channel",
		FIFO: true, starts: someStart, judge: judgeTokenCount,
		words: func(text string) string {
			if text == snapshot.Marker {
				return text
			}
			return showZero(text)
		},
		process: func(_ *Plan, at coord.Place) coord.Process {
			t := &trader{Place: at, tokens: tokensEach}
			s := &snapshot.ChandyLamport[int64]{Place: at, Computation: t, State: t.count, Done: t.countInFlight}
			t.record = s.Record
			return s
		},
	}
}

type trader struct {
	coord.Place
	tokens int64
	gifts  int
	record func()
}

func (t *trader) Start() {
	if t.give(); t.Initiator {
		t.After(t.Delay, t.record) // in case nobody gives it anything
	}
}

func (t *trader) Receive(_ guid.ID, m coord.Message) {
	t.tokens += m.Value
	if t.give(); t.Initiator {
		t.record()
	}
}

func (t *trader) give() {
	if peers := t.Neighbours(); len(peers) > 0 && t.gifts < giftsEach {
		gift := 1 + t.Rand().Int64N(tokensEach/giftsEach)
		t.gifts++
		t.tokens -= gift
		t.Send(peers[t.Rand().IntN(len(peers))], coord.Message{Kind: giftKind, Value: gift})
	}
}

func (t *trader) count() int64 {
	t.Report(coord.Outcome{Kind: held, Value: t.tokens})
	return t.tokens
}

func (t *trader) countInFlight(part snapshot.Part[int64]) {
	o := coord.Outcome{Kind: inFlight}
	for _, l := range part.InFlight {
		o.Value += l.Value
	}
	t.Report(o)
}

func judgeTokenCount(v *verdict) {
	sum := func(kind string) (tokens int) {
		for _, e := range v.outcomes(kind) {
			tokens += int(e.Value)
		}
		return tokens
	}
	atRest, moving, all := sum(held), sum(inFlight), tokensEach*v.Nodes
	waiting := v.choices(inFlight, v.plan.Graph.Members, coord.Outcome.String).none
	v.check("every process completes its part", len(waiting) == 0, "%s never did", coord.Names(waiting))
	if v.plan.Naive {
		v.check("every token is counted once", atRest == all, "adding up what processes hold gives %d of %d: it misses %d in flight", atRest, all, moving)
	} else {
		v.check("every token is counted once", atRest+moving == all, "it counts %d of %d", atRest+moving, all)
		v.note("%d held + %d in flight = %d tokens; a naive count finds only the %d", atRest, moving, atRest+moving, atRest)
	}
	v.exactly("marker messages", v.Messages[snapshot.Marker], 2*v.plan.Graph.Edges, "2E")
}
