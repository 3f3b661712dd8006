package keys

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// unheldTries is how often a transaction that only reads tries without holding its keys.
const unheldTries = 3

var errChanged = fmt.Errorf("%w: the keys kept changing while they were read; try again, or read fewer at once", kv.ErrUnavailable)

// readTxn runs a transaction that writes nothing. As long as it can, it holds up nobody.
// A peer that may not write never does.
func (t Task) readTxn(plan *txnPlan) (kv.TxnResult, error) {
	for tries, end := 1, t.Now()+patience; ; tries++ {
		result, err := t.readTwice(plan)
		if !errors.Is(err, errChanged) || t.Now() >= end {
			return result, err
		}
		if tries == unheldTries {
			result, err = t.commitTxn(&txnCall{plan: plan})
			if !errors.Is(err, kv.ErrDenied) {
				return result, notDone(err)
			}
		}
		if t.Sleep(min(time.Duration(tries)*time.Millisecond, retryPause)) != nil {
			return kv.TxnResult{}, errChanged
		}
	}
}

// readTwice reads all keys, and then sees that none has changed. If so, they all had those
// values at the moment between the two rounds. Keys that were read together need one round.
func (t Task) readTwice(plan *txnPlan) (kv.TxnResult, error) {
	steps := plan.steps
	byValue := func(c wire.Check) bool { return c.If == kv.IfValue }
	wantsValue := func(s *txnStep) bool { return s.getsValue || slices.ContainsFunc(s.Checks, byValue) }
	first, together, err := fetch{Task: t, wait: t.wait, wantsValue: wantsValue}.run(steps)
	if err != nil {
		return kv.TxnResult{}, err
	}
	for i, s := range steps {
		for _, c := range s.Checks {
			if !c.Holds(first[i].Version, first[i].Value, first[i].Manifest) {
				return plan.txn.Failure(int(c.Number))
			}
		}
	}
	if !together {
		second, _, err := fetch{Task: t, wait: t.wait, earlier: first}.run(steps)
		if err != nil {
			return kv.TxnResult{}, err
		}
		if !slices.EqualFunc(first, second, func(a, b fetched) bool { return a.Version == b.Version }) {
			return kv.TxnResult{}, errChanged
		}
	}
	results, err := plan.results(steps, first)
	return kv.TxnResult{Results: results}, err
}

// results gives each read of the transaction what was found for its step.
func (p *txnPlan) results(steps []*txnStep, found []fetched) ([]kv.Result, error) {
	results, size := make([]kv.Result, len(p.txn.Then)), 0
	for i, s := range steps {
		for _, place := range s.gets {
			r := found[i].result()
			result, err := plainResult(&r, nil)
			switch {
			case err != nil:
				return nil, err
			case p.txn.Then[place].Kind == kv.Stat:
				result.Value = nil
			case r.Manifest:
				return nil, errOverTxnValue
			}
			size += len(result.Value)
			results[place] = result
		}
	}
	if size > kv.MaxTxnBytes {
		return nil, errOverTxn
	}
	return results, nil
}
