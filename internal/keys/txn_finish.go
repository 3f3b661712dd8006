package keys

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// forgetAfter is how long decisions gather, so that one entry removes many.
const forgetAfter = 50 * time.Millisecond

// resolve turns a transaction's intents on some keys into writes, or drops them.
func (t Task) resolve(id wire.TxnID, steps []*txnStep, committed bool) error {
	return t.awaitResolve(t.startResolve(id, steps, committed))
}

// resolving is the Resolve of one part.
type resolving struct {
	part txnPart
	*call
}

func (t Task) startResolve(id wire.TxnID, steps []*txnStep, committed bool) (calls []resolving) {
	for _, part := range t.cutIntoParts(steps) {
		calls = append(calls, resolving{part, t.start(part.op(wire.Resolve, wire.Txn{ID: id, Committed: committed}))})
	}
	return calls
}

func (t Task) awaitResolve(calls []resolving) error {
	for ; len(calls) > 0; calls = calls[1:] {
		c := calls[0]
		r, err := t.insist(c.call)
		t.txns.note(r.Arc, 0)
		if r.Status == wire.Straddles {
			calls = append(calls, t.startResolve(c.op.Txn.ID, c.part, c.op.Txn.Committed)...)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// forget removes a decision that no intent needs. One that stays is found by FinishTxns.
func (t Task) forget(id wire.TxnID) {
	if first := t.txns.addFinished(id); first {
		t.spawn(Task.forgetFinished)
	}
}

func (t Task) forgetFinished() {
	_ = t.Sleep(forgetAfter)
	ids := t.txns.takeFinished()
	slices.SortFunc(ids, func(a, b wire.TxnID) int { return cmp.Compare(a.Position, b.Position) })
	var calls pipeline
	for len(ids) > 0 {
		arc, _ := t.txns.arcAt(ids[0].Position)
		n := 1
		for n < min(len(ids), wire.MaxSteps) && arc.Contains(ids[n].Position) {
			n++
		}
		calls.push(t.start(txnPart{}.op(wire.Forget, wire.Txn{ID: ids[0], Finished: ids[:n]})))
		ids = ids[n:]
	}
	for len(calls) > 0 {
		r, _ := t.wait(calls.pop())
		t.txns.note(r.Arc, 0)
	}
}

// FinishTxns takes over from the peers that have left intents or decisions in an arc, with
// versions up to overdue. Every step of it is safe to repeat, by any peer at any time, so
// what fails is just left for the next call.
func (t Task) FinishTxns(arc wire.Arc, overdue kv.Version) {
	if !t.txns.finishing.claim(arc) {
		return
	}
	defer t.txns.finishing.release(arc)
	span := wire.Span{First: arc.First(), Last: arc.Last()}
	groups, _ := t.intents(span, true, overdue)
	for _, g := range groups {
		t.finishOnce(intentsOf{g.id, arc}, func(t Task) { t.finishIntents(g) })
	}
	scan := wire.Op{Op: kv.Op{Kind: wire.Scan, Stale: true}, Table: wire.Decisions, From: span.First, Values: true}
	for page, err := range t.pages(scan, span.Last) {
		if err != nil {
			return
		}
		for _, item := range page {
			var id wire.TxnID
			var d wire.Decision
			if item.Version <= overdue && codec.Decode([]byte(item.Key), &id) == nil && codec.Decode(item.Value, &d) == nil {
				t.finishOnce(id, func(t Task) { t.finishDecision(id, d, item.Version) })
			}
		}
	}
}

type intentsOf struct {
	id  wire.TxnID
	arc wire.Arc
}

// finishOnce gives work a task of its own, so that an arc which is down holds up only
// its own transactions.
func (t Task) finishOnce(what any, work func(Task)) {
	if t.txns.finishing.claim(what) {
		t.spawn(func(t Task) {
			defer t.txns.finishing.release(what)
			work(t)
		})
	}
}

// intentGroup is the keys on which one transaction has intents.
type intentGroup struct {
	id    wire.TxnID
	steps []*txnStep
}

func (t Task) intents(span wire.Span, stale bool, upTo kv.Version) (groups []*intentGroup, err error) {
	byID := map[wire.TxnID]*intentGroup{}
	scan := wire.Op{Op: kv.Op{Kind: wire.Scan, Stale: stale}, Table: wire.Intents, From: span.First}
	for page, err := range t.pages(scan, span.Last) {
		if err != nil {
			return nil, err
		}
		for _, item := range page {
			var id wire.TxnID
			if item.Version > upTo || codec.Decode(item.Value, &id) != nil {
				continue
			}
			if byID[id] == nil {
				byID[id] = &intentGroup{id: id}
				groups = append(groups, byID[id])
			}
			byID[id].steps = append(byID[id].steps, newTxnStep(item.Key))
		}
	}
	return groups, nil
}

// abortTxn decides against a transaction, unless it is decided or has shown a sign of life
// since its decision had the version seen. It returns the state afterwards.
func (t Task) abortTxn(id wire.TxnID, seen kv.Version) wire.TxnState {
	op := txnPart{}.op(wire.Abort, wire.Txn{ID: id})
	op.Version = seen
	r, err := t.once(op)
	if err != nil {
		return wire.TxnPending
	}
	return wire.TxnState(r.Number)
}

func (t Task) finishIntents(g *intentGroup) {
	if state := t.abortTxn(g.id, 0); state != wire.TxnPending {
		_ = t.resolve(g.id, g.steps, state == wire.TxnCommitted)
	}
}

func (t Task) finishDecision(id wire.TxnID, d wire.Decision, version kv.Version) {
	if d.State == wire.TxnPending {
		t.abortTxn(id, version)
		return
	}
	// A commit may be forgotten only once no intent is left, or one that asked later would
	// be dropped. An abort has no spans.
	for _, span := range d.Spans {
		groups, err := t.intents(span, false, math.MaxUint64)
		if i := slices.IndexFunc(groups, func(g *intentGroup) bool { return g.id == id }); i >= 0 {
			err = t.resolve(id, groups[i].steps, true)
		}
		if err != nil {
			return
		}
	}
	t.forget(id)
}
