package keys

import (
	"math"
	"slices"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	// fetchBytes cuts what one Fetch reads to about 500 keys, since it holds up its peer's loop.
	fetchBytes = 64 << 10
	// fetchWindow is how many of a transaction's reads are under way at once.
	fetchWindow = 64
)

// fetched is what a key held when its arc had the version asOf. It is absent if Version is 0.
type fetched struct {
	wire.Item
	asOf uint64
}

func (f *fetched) result() wire.Result {
	r := kv.Result{Value: f.Value, Version: f.Version, Size: f.Size, TTL: f.TTL, ExpireAt: f.ExpireAt, Leased: f.Leased}
	return wire.Result{Result: r, Manifest: f.Manifest}
}

// fetch is one round of a transaction's reads.
type fetch struct {
	Task
	wait func(*call) (wire.Result, error)
	// id, if set, is that of the intents beneath which it reads.
	id wire.TxnID
	// wantsValue is nil if versions are enough.
	wantsValue func(*txnStep) bool
	// earlier, if set, is what the round before has found. A key that is absent both times may
	// have existed in between, which its arc can tell: then the round fails with errChanged.
	earlier []fetched
}

// fetchPart is the steps from a place on.
type fetchPart struct {
	place int
	steps txnPart
}

func (f fetch) cut(p fetchPart) (parts []fetchPart) {
	for _, steps := range f.cutIntoPartsOf(fetchBytes, p.steps) {
		parts = append(parts, fetchPart{p.place, steps})
		p.place += len(steps)
	}
	return parts
}

// run returns what each step's key holds, and whether all were read at one moment.
func (f fetch) run(steps []*txnStep) (found []fetched, together bool, err error) {
	found = make([]fetched, len(steps))
	var calls pipeline
	size := 0
	for parts := f.cut(fetchPart{0, steps}); len(parts) > 0; parts = parts[1:] {
		for len(calls) < min(fetchWindow, len(parts)) {
			calls.push(f.start(f.op(parts[len(calls)])))
		}
		part := parts[0]
		r, err := f.wait(calls.pop())
		f.txns.note(r.Arc, 0)
		switch {
		case r.Status == wire.Straddles:
			parts = append(parts, f.cut(part)...)
			continue
		case err != nil:
			return nil, false, err
		case r.Gap || len(r.Items) != len(part.steps):
			return nil, false, errChanged
		}
		for i, item := range r.Items {
			found[part.place+i] = fetched{item, r.Last}
			if f.wantsValue != nil && f.wantsValue(part.steps[i]) {
				size += int(item.Size)
			}
		}
		if size > kv.MaxTxnBytes {
			return nil, false, errOverTxn
		}
		together = len(part.steps) == len(steps) && r.Version != 0
	}
	return found, together, f.getLeftOut(steps, found)
}

func (f fetch) op(part fetchPart) wire.Op {
	op := part.steps.op(wire.Fetch, wire.Txn{ID: f.id})
	op.Values = f.wantsValue != nil && slices.ContainsFunc(part.steps, f.wantsValue)
	if f.earlier != nil {
		op.AbsentSince = math.MaxUint64
		for _, e := range f.earlier[part.place:][:len(part.steps)] {
			op.AbsentSince = min(op.AbsentSince, e.asOf)
		}
	}
	return op
}

// getLeftOut reads the values that were too large for a Fetch.
func (f fetch) getLeftOut(steps []*txnStep, found []fetched) error {
	var missing []int
	for i, s := range steps {
		if f.wantsValue != nil && f.wantsValue(s) && int64(len(found[i].Value)) < found[i].Size {
			missing = append(missing, i)
		}
	}
	var calls pipeline
	for ; len(missing) > 0; missing = missing[1:] {
		for len(calls) < min(fetchWindow, len(missing)) {
			calls.push(f.start(wire.Op{Op: kv.Op{Key: steps[missing[len(calls)]].Key}, Txn: &wire.Txn{ID: f.id}}))
		}
		r, err := f.wait(calls.pop())
		switch item := &found[missing[0]]; {
		case err != nil && r.Status != wire.NotFound:
			return err
		case r.Version != item.Version:
			return errChanged
		default:
			item.Value = r.Value
		}
	}
	return nil
}
