package keys

import (
	"errors"
	"fmt"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	// leaseTries bounds how often a step starts over because a record changed between
	// two of its operations.
	leaseTries = 4
	basePause  = 100 * time.Millisecond
)

// stepAtBaseLevel is Lease with plain writes, for an arc that has a member of an earlier
// release. It knows no queue, so a waiter tries again after a pause.
func (t Task) stepAtBaseLevel(op kv.LeaseOp) (kv.Version, error) {
	if op.Step != kv.Queue {
		return t.plainStep(op)
	}
	op.Step = kv.Take
	token, err := t.plainStep(op)
	if errors.Is(err, kv.ErrCondition) {
		_ = t.Sleep(min(op.Wait, basePause)) // The answer is the same if it is cut short.
	}
	return token, err
}

func (t Task) plainStep(op kv.LeaseOp) (kv.Version, error) {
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
		case !mine:
			return 0, notHeld(op, string(record.Value))
		}
		r, err := t.once(wire.Op{Table: wire.Locks, Op: write})
		if r.Status != wire.ConditionFailed && r.Status != wire.NotFound {
			return r.Version, err
		}
	}
	return 0, fmt.Errorf("%w: lock %s keeps changing hands; try again", kv.ErrUnavailable, quote(op.Name))
}
