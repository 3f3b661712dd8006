package keys

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// leaseTries bounds how often a step starts over because the lock's record
// changed between its read and its write.
const leaseTries = 4

func checkLease(op kv.LeaseOp) error {
	if op.Step > kv.Release {
		return invalid("a lease has no step %d", op.Step)
	}
	if op.Step != kv.Release && (op.TTL < kv.MinLease || op.TTL > kv.MaxTTL) {
		return invalid("a lease of %v is out of range; give %v to 100 years", op.TTL, kv.MinLease)
	}
	return cmp.Or(checkKey("lock's name", op.Name), checkKey("holder's name", op.Holder))
}

// Lease implements kv.Store's Lease. A lock is a record with a TTL that names its
// holder. Its versions only grow, so they serve as fencing tokens.
func (t Task) Lease(op kv.LeaseOp) (kv.Version, error) {
	if err := checkLease(op); err != nil {
		return 0, err
	}
	for range leaseTries {
		record, err := t.once(wire.Op{Table: wire.Locks, Op: kv.Op{Kind: kv.Get, Key: op.Name}})
		free := errors.Is(err, kv.ErrNotFound)
		if err != nil && !free {
			return 0, err
		}
		write := kv.Op{Kind: kv.Touch, Key: op.Name, If: kv.IfVersion, Version: record.Version, TTL: op.TTL}
		switch mine := !free && string(record.Value) == op.Holder; {
		case op.Step == kv.Release && !mine:
			return 0, nil
		case op.Step == kv.Release:
			write.Kind, write.TTL = kv.Remove, 0
		case op.Step == kv.Take && free:
			write = kv.Op{Kind: kv.Put, Key: op.Name, Value: []byte(op.Holder), If: kv.IfAbsent, TTL: op.TTL}
		case free:
			return 0, fmt.Errorf("%w: the lease of lock %s has ended", kv.ErrCondition, quote(op.Name))
		case !mine:
			return 0, fmt.Errorf("%w: lock %s is held by %s", kv.ErrCondition, quote(op.Name), quote(string(record.Value)))
		}
		r, err := t.once(wire.Op{Table: wire.Locks, Op: write})
		if r.Status != wire.ConditionFailed && r.Status != wire.NotFound {
			return r.Version, err
		}
	}
	return 0, fmt.Errorf("%w: lock %s keeps changing hands; try again", kv.ErrUnavailable, quote(op.Name))
}
