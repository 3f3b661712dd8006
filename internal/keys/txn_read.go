package keys

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	// readWindow is how many of a transaction's reads are under way at once.
	readWindow = 128
	// unheldTries is how often a transaction that only reads tries without holding its keys.
	unheldTries = 3
)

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
			result, err = t.commitTxn(plan)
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
// values at the moment between the two rounds.
func (t Task) readTwice(plan *txnPlan) (kv.TxnResult, error) {
	steps := plan.steps
	byValue := func(c wire.Check) bool { return c.If == kv.IfValue }
	first, err := t.readAll(len(steps), func(i int) wire.Op {
		op := steps[i].read()
		if slices.ContainsFunc(steps[i].Checks, byValue) {
			op.Kind = kv.Get
		}
		return op
	}, t.insist)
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
	if len(steps) > 1 {
		// A key that is absent both times may have existed in between, which its arc can tell.
		again := func(i int) wire.Op {
			return wire.Op{Op: kv.Op{Kind: kv.Stat, Key: steps[i].Key}, AbsentSince: first[i].Last}
		}
		second, err := t.readAll(len(steps), again, t.insist)
		if err != nil {
			return kv.TxnResult{}, err
		}
		if !slices.EqualFunc(first, second, func(a, b wire.Result) bool { return a.Version == b.Version && !b.Gap }) {
			return kv.TxnResult{}, errChanged
		}
	}
	results, err := plan.results(steps, first)
	return kv.TxnResult{Results: results}, err
}

// readAll makes n reads, for which an absent key is no error.
func (t Task) readAll(n int, op func(int) wire.Op, wait func(*call) (wire.Result, error)) ([]wire.Result, error) {
	var calls pipeline
	found, size := make([]wire.Result, 0, n), 0
	for len(found) < n {
		for len(calls) < readWindow && len(found)+len(calls) < n {
			calls.push(t.start(op(len(found) + len(calls))))
		}
		r, err := wait(calls.pop())
		if err != nil && r.Status != wire.NotFound {
			return nil, err
		}
		size += len(r.Value)
		if size > kv.MaxTxnBytes {
			return nil, errOverTxn
		}
		found = append(found, r)
	}
	return found, nil
}

// results gives each read of the transaction what was found for its step.
func (p *txnPlan) results(steps []*txnStep, found []wire.Result) ([]kv.Result, error) {
	results, size := make([]kv.Result, len(p.txn.Then)), 0
	for i, s := range steps {
		for _, place := range s.gets {
			r := found[i]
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
