package keys

import (
	"slices"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// holdFor is how long a caller may think while others wait for its keys.
const holdFor = 2 * time.Second

// Hold implements kv.Holder. It is a transaction whose first attempt prepares twice: the
// keys alone, and then what decide has made of them.
func (t Task) Hold(keys []string, decide func() kv.Txn) (kv.TxnResult, error) {
	var wanted kv.Txn
	for _, key := range keys {
		wanted.Then = append(wanted.Then, kv.Op{Kind: kv.Stat, Key: key})
	}
	plan, err := planTxn(wanted)
	if err != nil {
		return kv.TxnResult{}, err
	}
	if len(plan.steps) == 0 {
		return t.Transact(decide())
	}
	a := &attempt{Task: t, txnGroup: alone(&txnCall{plan: plan, state: txnRunning}), conflicts: inOrder}
	parts := t.cutIntoParts(plan.steps)
	a.begin(parts)
	err = notDone(a.prepare(parts))
	if err == nil {
		plan, err = planTxn(a.keepingAlive(decide))
	}
	var result kv.TxnResult
	c := &txnCall{plan: plan, holder: a}
	if err == nil && len(plan.steps) > 0 {
		result, err = t.commitWithLeases(c)
	}
	// A call that has entered the queue has taken the intents over.
	if t.txns.queue.all(txnQueued, c) {
		t.spawn(func(t Task) {
			a.Task = t
			a.finish(errGivenUp, func() {})
		})
	}
	return result, err
}

func (a *attempt) keepingAlive(decide func() kv.Txn) kv.Txn {
	sign, end := txnPart{}.op(wire.KeepAlive, wire.Txn{ID: a.id}), a.Now()+holdFor
	stop := a.spawn(func(t Task) {
		for t.Sleep(keepAliveEvery) == nil && t.Now() < end {
			_, _ = t.once(sign) // Without it the keys are let go, which is safe.
		}
	})
	defer stop()
	return decide()
}

// inherit takes over the intents of a Hold. No step may wait from here on, since it could
// be for a key that comes before those.
func (a *attempt) inherit(holder *attempt) {
	a.id, a.since, a.keepAliveAt = holder.id, holder.since, a.Now()+keepAliveEvery
	a.held, a.spans, a.noWait = holder.held, holder.spans, true
}

// stillHeld returns the steps that need a Resolve, in order and each key once.
func (a *attempt) stillHeld() []*txnStep {
	if !a.noWait {
		return a.held
	}
	steps := slices.DeleteFunc(slices.Clone(a.held), func(s *txnStep) bool {
		_, found := slices.BinarySearchFunc(a.committed, s, compareSteps)
		return found
	})
	sortSteps(steps)
	return slices.CompactFunc(steps, func(a, b *txnStep) bool { return a.Key == b.Key })
}
