package keys

import (
	"cmp"
	"fmt"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// removeWindow is how many single removes are under way at once. It leaves most of the
// peer's slots to other writers.
const removeWindow = 256

// RemovePrefix implements kv.Ranger's RemovePrefix.
func (t Task) RemovePrefix(prefix string, o kv.RemoveOptions) (kv.Removal, error) {
	if prefix == "" && !o.All {
		return kv.Removal{}, invalid("the prefix is empty, which would remove every key; give one, or ask for all")
	}
	all := kv.Range{Prefix: prefix}
	if o.Below {
		all.After = prefix
	}
	var txn kv.Txn
	size := 0
	for item, err := range t.Range(all) {
		if err != nil {
			return kv.Removal{}, err
		}
		txn.Then = append(txn.Then, kv.Op{Kind: kv.Remove, Key: item.Key})
		size += len(item.Key)
		switch {
		case len(txn.Then) <= kv.MaxTxnItems && size <= kv.MaxTxnBytes:
		case o.Atomic:
			return kv.Removal{}, fmt.Errorf("%w: over %d keys start with %s, and no more can go at one moment; give a longer prefix, or let them go one by one",
				kv.ErrTooLarge, len(txn.Then)-1, quote(prefix))
		default:
			return t.removeSingly(all)
		}
	}
	if _, err := t.Transact(txn); err != nil {
		return kv.Removal{}, err
	}
	return kv.Removal{Keys: int64(len(txn.Then)), Atomic: true}, nil
}

func (t Task) removeSingly(r kv.Range) (removal kv.Removal, failed error) {
	var calls pipeline
	settle := func(left int) {
		for len(calls) > left {
			c := calls.pop()
			wait := t.insist
			if failed != nil {
				wait = t.wait
			}
			result, err := wait(c)
			failed = cmp.Or(failed, err)
			if result.Existed {
				removal.Keys++
			}
		}
	}
	for item, err := range t.Range(r) {
		failed = cmp.Or(failed, err)
		if failed != nil {
			break
		}
		calls.push(t.start(wire.Op{Op: kv.Op{Kind: kv.Remove, Key: item.Key}}))
		settle(removeWindow)
	}
	settle(0)
	if failed != nil {
		// The cause is not wrapped, since it may say that nothing was done.
		return removal, fmt.Errorf("%w: %d keys are removed, and more may be left; remove the prefix again: %s", kv.ErrUnknown, removal.Keys, failed.Error())
	}
	return removal, nil
}
