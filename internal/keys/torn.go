package keys

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// A recovery takes an arc back in time, and the other arcs keep their parts of what it has
// lost. Intents and decisions tell which transactions those may be. They are looked for
// before the recovery, because the arcs' leaders clear them away soon after.

// LostArc is an arc that a recovery is to revive.
type LostArc struct {
	Arc wire.Arc
	// Holder has the copy that it goes on from, or is zero.
	Holder guid.ID
	// Generation is the last one before the recovery.
	Generation uint32
}

// Trace is an intent on a key or, without a key, a decision.
type Trace struct {
	ID       wire.TxnID
	Key      string
	Decision wire.Decision
}

// TornTxn is a transaction that the recovery of an arc may tear.
type TornTxn struct {
	ID   wire.TxnID
	Arc  wire.Arc
	Keys []string
}

// Traces returns those in the copies of lost arcs and in the rest of the ring, as far as they
// can be read: a recovery must not fail for want of them.
func (t Task) Traces(lost []LostArc) (traces []Trace) {
	from := uint64(0)
	for _, l := range slices.SortedFunc(slices.Values(lost), func(a, b LostArc) int { return a.Arc.Compare(b.Arc) }) {
		if from < l.Arc.First() {
			traces = append(traces, t.tracesIn(wire.Op{From: from}, l.Arc.First()-1, math.MaxUint32)...)
		}
		traces = append(traces, t.TracesInCopy(l)...)
		from = l.Arc.Last() + 1
	}
	if from != 0 {
		traces = append(traces, t.tracesIn(wire.Op{From: from}, math.MaxUint64, math.MaxUint32)...)
	}
	return traces
}

// TracesInCopy returns those that a lost arc's holder has. Just after the recovery they
// include the end of its log, which it had not applied before.
func (t Task) TracesInCopy(l LostArc) []Trace {
	if l.Holder.IsZero() {
		return nil
	}
	return t.tracesIn(wire.Op{Op: kv.Op{Stale: true}, From: l.Arc.First(), Peer: l.Holder}, l.Arc.Last(), l.Generation)
}

func (t Task) tracesIn(scan wire.Op, last uint64, generation uint32) (traces []Trace) {
	scan.Kind, scan.Values = wire.Scan, true
	for _, table := range []wire.Table{wire.Intents, wire.Decisions} {
		scan.Table = table
		for page, err := range t.pages(scan, last) {
			if err != nil {
				return traces
			}
			for i := range page {
				trace, ok := traceOf(table, &page[i])
				if ok && wire.GenerationOf(page[i].Version) <= generation {
					traces = append(traces, trace)
				}
			}
		}
	}
	return traces
}

func traceOf(table wire.Table, item *wire.Item) (trace Trace, ok bool) {
	if table == wire.Intents {
		trace.Key = item.Key
		ok = codec.Decode(item.Value, &trace.ID) == nil
	} else {
		ok = codec.Decode([]byte(item.Key), &trace.ID) == nil && codec.Decode(item.Value, &trace.Decision) == nil
	}
	return trace, ok
}

// Torn returns the transactions that may keep only some of their writes, each once.
func Torn(traces []Trace, lost []LostArc) (torn []TornTxn) {
	byID := map[string][]Trace{}
	for _, trace := range traces {
		byID[trace.ID.Key()] = append(byID[trace.ID.Key()], trace)
	}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		keys, spans := atRisk(byID[id])
		i := slices.IndexFunc(lost, func(l LostArc) bool {
			return slices.ContainsFunc(spans, func(s wire.Span) bool { return s.First <= l.Arc.Last() && l.Arc.First() <= s.Last })
		})
		if i >= 0 {
			torn = append(torn, TornTxn{byID[id][0].ID, lost[i].Arc, keys})
		}
	}
	return torn
}

// atRisk returns the known keys of one transaction, and where a loss would tear it.
func atRisk(traces []Trace) (keys []string, spans []wire.Span) {
	var decision wire.Decision
	// Without a decision, the commit may be lost, or may have been forgotten after a
	// resolve that is lost.
	spans = []wire.Span{{First: traces[0].ID.Position, Last: traces[0].ID.Position}}
	for _, trace := range traces {
		if trace.Key != "" {
			position := wire.Position(wire.Users, trace.Key)
			keys, spans = append(keys, trace.Key), append(spans, wire.Span{First: position, Last: position})
		} else if trace.Decision.State != wire.TxnPending {
			decision = trace.Decision
		}
	}
	if decision.State != wire.TxnPending {
		spans = decision.Spans // Only an intent can be lost, and an abort needs none.
	}
	slices.Sort(keys)
	return slices.Compact(keys), spans
}

// Traces is Task's.
func (s *Service) Traces(ctx context.Context, lost []LostArc) []Trace {
	return s.task(ctx).Traces(lost)
}

// TracesInCopy is Task's.
func (s *Service) TracesInCopy(ctx context.Context, l LostArc) []Trace {
	return s.task(ctx).TracesInCopy(l)
}
