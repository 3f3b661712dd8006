package keys

import (
	"cmp"
	"fmt"
	"time"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

var lockKinds = [...]kv.Kind{
	kv.Take: wire.TakeLock, kv.Renew: wire.RenewLock, kv.Release: wire.ReleaseLock,
	kv.Queue: wire.QueueForLock, kv.SetNote: wire.NoteLock,
}

func checkLockStep(op kv.LeaseOp) error {
	switch {
	case int(op.Step) >= len(lockKinds):
		return invalid("a lease has no step %d", op.Step)
	case len(op.Note) > kv.MaxNote:
		return fmt.Errorf("%w: the note has %d bytes; give at most %d", kv.ErrTooLarge, len(op.Note), kv.MaxNote)
	case op.Wait < 0:
		return invalid("a wait of %v is out of range; give up to %v", op.Wait, kv.MaxLockWait)
	}
	err := cmp.Or(checkKey("lock's name", op.Name), checkKey("holder's name", op.Holder))
	if op.Step == kv.Release || op.Step == kv.SetNote {
		return err
	}
	return cmp.Or(checkLeaseLength(op.TTL), err)
}

func lockOp(kind kv.Kind, op kv.LeaseOp, ttl time.Duration) wire.Op {
	contender := codec.Append(nil, &wire.Contender{Holder: op.Holder, Note: op.Note})
	return wire.Op{Table: wire.Locks, Op: kv.Op{Kind: kind, Key: op.Name, Value: contender, TTL: ttl}}
}

// Lease implements kv.Store's Lease. The versions of a lock's record only grow, so they serve
// as fencing tokens.
func (t Task) Lease(op kv.LeaseOp) (kv.Version, error) {
	if err := checkLockStep(op); err != nil {
		return 0, err
	}
	if op.Step == kv.Release || op.Step == kv.SetNote {
		op.TTL = 0
	}
	op.Wait = min(op.Wait, kv.MaxLockWait, op.TTL/5)
	began := t.Now()
	r, err := t.once(lockOp(lockKinds[op.Step], op, op.TTL))
	switch {
	case r.Status == wire.TooNew && op.Step != kv.SetNote && op.Note == "":
		return t.stepAtBaseLevel(op)
	case r.Status == wire.Busy && r.Existed:
		return 0, fmt.Errorf("%w: the queue of lock %s is full; try again later", kv.ErrUnavailable, quote(op.Name))
	case r.Status != wire.ConditionFailed:
		return r.Version, err
	case op.Step != kv.Queue || op.Wait == 0:
		return 0, t.refusal(op)
	}
	// If the holder has died, the next step is what ends its lease.
	holderEnds := t.Now() + time.Duration(r.Number+1)*time.Millisecond
	return t.awaitTurn(op, min(began+op.Wait, holderEnds))
}

// awaitTurn waits at the leader of the lock's arc, which answers with the entry that grants it.
func (t Task) awaitTurn(op kv.LeaseOp, until time.Duration) (kv.Version, error) {
	op.Note = ""
	for {
		r, err := t.once(lockOp(wire.AwaitLock, op, max(until-t.Now(), time.Millisecond)))
		switch {
		case err == nil:
			return r.Version, nil
		case r.Status == wire.NotFound:
			return 0, notHeld(op, "")
		case r.Status != wire.ConditionFailed:
			// The contender has its place, so the step is not one that was not done.
			_ = t.Sleep(min(until-t.Now(), basePause))
			return 0, fmt.Errorf("%w: the turn for lock %s has not come (%s)", kv.ErrCondition, quote(op.Name), err.Error())
		case t.Now() >= until:
			return 0, notHeld(op, string(r.Value))
		}
	}
}

// refusal names the holder, if that can be found out.
func (t Task) refusal(op kv.LeaseOp) error {
	r, _ := t.once(wire.Op{Table: wire.Locks, Op: kv.Op{Kind: kv.Get, Key: op.Name}})
	return notHeld(op, string(r.Value))
}

func notHeld(op kv.LeaseOp, holder string) error {
	switch {
	case holder != "" && holder != op.Holder:
		return fmt.Errorf("%w: lock %s is held by %s", kv.ErrCondition, quote(op.Name), quote(holder))
	case op.Step == kv.Take || op.Step == kv.Queue:
		return fmt.Errorf("%w: lock %s was held by another", kv.ErrCondition, quote(op.Name))
	}
	return fmt.Errorf("%w: the lease of lock %s has ended", kv.ErrCondition, quote(op.Name))
}
