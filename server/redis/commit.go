package redis

import (
	"errors"
	"fmt"

	"github.com/kringle/kringle/kv"
)

// fanOut is how many reads of one view are under way at once.
const fanOut = 128

var errLongKey = fmt.Errorf("%w: a key has at most %d bytes, with the token's prefix", kv.ErrTooLarge, kv.MaxKey)

// found takes in the outcome of a read.
func (v *view) found(e *entry, kind kv.Kind, r kv.Result, err error) {
	switch {
	case err != nil && !errors.Is(err, kv.ErrNotFound):
		e.failure = err
		return
	case e.known:
		v.torn = v.torn || r.Version != e.base
		e.Value = r.Value
	default:
		e.state, e.base = state{r, r.Version != 0}, r.Version
	}
	e.known, e.fromRing, e.hasValue = true, true, kind == kv.Get
	v.grow(len(r.Value))
}

// distinct lists each key once, with a Get if it has one.
func distinct(reads []read) []read {
	if len(reads) < 2 {
		return reads
	}
	list, places := make([]read, 0, len(reads)), make(map[string]int, len(reads))
	for _, r := range reads {
		if i, seen := places[r.key]; !seen {
			places[r.key], list = len(list), append(list, r)
		} else if r.kind == kv.Get {
			list[i] = r
		}
	}
	return list
}

// prefetch reads keys together. What it leaves out is read when a command needs it.
func (v *view) prefetch(reads []read) {
	type outcome struct {
		read
		result kv.Result
		err    error
	}
	outcomes := make(chan outcome, min(fanOut, len(reads)))
	for started, ended, wanted := 0, 0, min(len(reads), maxKeys); ended < wanted; ended++ {
		// Until the size of the values shows, few are asked for.
		for window := min(16+ended, fanOut) >> min(v.size>>22, 4); started < wanted && started-ended < window; started++ {
			r := reads[started]
			v.store.Submit(kv.Op{Kind: r.kind, Key: r.key, Inline: true}, func(result kv.Result, err error) {
				outcomes <- outcome{r, result, err}
			})
		}
		o := <-outcomes
		if !errors.Is(o.err, kv.ErrTooLarge) {
			v.found(v.entry(o.key), o.kind, o.result, o.err)
		}
		if errors.Is(o.err, kv.ErrUnavailable) || v.size > MaxCommand {
			wanted = started
		}
	}
}

// firstFailure says why prefetch has left out a Stat.
func (v *view) firstFailure() error {
	for _, e := range v.order {
		if e.failure != nil {
			return e.failure
		}
	}
	return errLongKey
}

// takeSnapshot reads keys as they are at one moment.
func (v *view) takeSnapshot(reads []read) error {
	if len(reads) > maxKeys {
		return errTooManyKeys
	}
	ops := make([]kv.Op, len(reads))
	for i, r := range reads {
		ops[i] = kv.Op{Kind: r.kind, Key: r.key}
	}
	outcome, err := v.store.Transact(v.ctx, kv.Txn{Then: ops})
	for i, result := range outcome.Results {
		v.found(v.entry(reads[i].key), reads[i].kind, result, nil)
	}
	v.snapshot = err == nil
	return err
}

// txn returns the view's writes, on condition that what it has read is unchanged.
func (v *view) txn() (txn kv.Txn) {
	for _, e := range v.order {
		switch {
		case !e.compared:
		case e.base == 0:
			txn.If = append(txn.If, kv.Compare{Key: e.key, If: kv.IfAbsent})
		default:
			txn.If = append(txn.If, kv.Compare{Key: e.key, If: kv.IfVersion, Version: e.base})
		}
		if e.changed() {
			txn.Then = append(txn.Then, e.op())
		}
	}
	return txn
}

func (e *entry) op() kv.Op {
	op := kv.Op{Kind: kv.Touch, Key: e.key}
	switch {
	case !e.exists:
		return kv.Op{Kind: kv.Remove, Key: e.key}
	case e.newValue:
		op.Kind, op.Value, op.KeepTTL = kv.Put, e.Value, !e.newExpiry
	}
	if e.newExpiry && e.relative {
		op.TTL = e.TTL
	} else if e.newExpiry {
		op.ExpireAt = e.ExpireAt
	}
	return op
}

// commit fails with kv.ErrCondition if another writer came first.
func (v *view) commit() error {
	txn := v.txn()
	switch {
	case v.torn:
		return kv.ErrCondition
	case len(txn.Then) == 0 && (len(txn.If) < 2 || v.snapshot):
		return nil
	case len(txn.Then) != 1 || len(txn.If) > 1 || len(txn.If) == 1 && txn.If[0].Key != txn.Then[0].Key:
		outcome, err := v.store.Transact(v.ctx, txn)
		v.note(txn, outcome, err)
		return err
	}
	// One key needs no transaction, and so its value may be of any size.
	op := txn.Then[0]
	if len(txn.If) == 1 {
		op.If, op.Version = txn.If[0].If, txn.If[0].Version
	}
	_, err := v.store.Do(v.ctx, op)
	v.note(txn, kv.TxnResult{}, err)
	return err
}

// note keeps what a commit shows of other writers.
func (v *view) note(txn kv.Txn, outcome kv.TxnResult, err error) {
	v.contended = outcome.Contended || unmet(err)
	if unmet(err) && outcome.Failed >= 0 && outcome.Failed < len(txn.If) && len(txn.Then) > 0 {
		v.lostKey = txn.If[outcome.Failed].Key
	}
}

// compared lists the keys on which the view depends.
func (v *view) compared() (keys []string) {
	for _, e := range v.order {
		if e.compared {
			keys = append(keys, e.key)
		}
	}
	return keys
}
