package machine

import (
	"slices"
	"time"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// A lease is one record with a TTL, and its keys lie in any arcs. A put first joins the lease,
// which notes the key's bucket. When the lease ends its record stays, until some peer has
// removed the keys in those buckets and drops it.
//
// A put that has joined may land after that. So a new binding is unsettled too, until some
// peer has seen its lease alive and confirms it, or removes the key.
//
// The time of expiry of an unsettled record is when its arc asks for that work again. So any
// peer may die at any step.

// askAgainAfter is how long the work on an unsettled record has before it is asked for again.
const askAgainAfter = 2 * time.Second

func decodeValue(rec *record, v codec.Coder) error {
	if rec.exists() && codec.Decode(rec.value, v) != nil {
		return store.ErrDamaged
	}
	return nil
}

// lease is a lease's record while one command changes it.
type lease struct {
	wire.LeaseRecord
	u    *update
	name name
	old  *record
}

// onLease makes a write of a step on a lease.
func onLease(step func(*lease, *wire.Op) Outcome) write {
	return write{store.Whole, func(u *update, n name, op *wire.Op, old *record) (Outcome, error) {
		l := lease{u: u, name: n, old: old}
		if err := decodeValue(old, &l.LeaseRecord); err != nil {
			return Outcome{}, err
		}
		return step(&l, op), nil
	}}
}

func (l *lease) alive() bool { return l.old.exists() && !l.Ended() }

func (l *lease) save(expires wire.Millis) Outcome {
	l.u.set(l.name, l.old, record{value: codec.Append(nil, &l.LeaseRecord), expires: expires})
	return Outcome{Version: l.Granted}
}

func (l *lease) grant(op *wire.Op) Outcome {
	if l.Ended() {
		return Outcome{Status: wire.ConditionFailed}
	}
	if !l.old.exists() {
		l.Granted = l.u.header.Version + 1
	}
	l.Length = op.TTL
	return l.save(expiresAfter(l.u.now, l.Length))
}

func (l *lease) renew(*wire.Op) Outcome {
	if !l.alive() {
		return Outcome{Status: wire.ConditionFailed}
	}
	return l.save(expiresAfter(l.u.now, l.Length))
}

func (l *lease) join(op *wire.Op) Outcome {
	if !l.alive() {
		return Outcome{Status: wire.ConditionFailed}
	}
	bucket := wire.BucketOf(op.From)
	i, known := slices.BinarySearch(l.Buckets, bucket)
	if known {
		return Outcome{Version: l.Granted}
	}
	l.Buckets = slices.Insert(l.Buckets, i, bucket)
	return l.save(l.old.expires)
}

// revoke asks for no work yet, since its caller removes the keys.
func (l *lease) revoke(*wire.Op) Outcome {
	if !l.alive() {
		return Outcome{}
	}
	l.End = wire.Removed
	return l.save(expiresAfter(l.u.now, askAgainAfter))
}

func (l *lease) drop(op *wire.Op) Outcome {
	if l.Ended() && l.Granted == op.Version {
		l.u.log(l.name, l.old, record{}, wire.Removed)
	}
	return Outcome{}
}

// askToSettle takes the place of expiry for a lease or a binding, and leaves its new record in old.
func (u *update) askToSettle(n name, old *record) (err error) {
	next, err := u.get(n, store.Whole)
	if err != nil {
		return err
	}
	var work wire.Unsettled
	if n.table == wire.Bindings {
		work.Key = n.key
		err = decodeValue(&next, &work.LeaseBinding)
	} else {
		var l wire.LeaseRecord
		err = decodeValue(&next, &l)
		if !l.Ended() {
			l.End = wire.Expired
		}
		next.value = codec.Append(nil, &l)
		work.Lease = wire.LeaseID{Name: n.key, Granted: l.Granted}
	}
	if err != nil {
		return err
	}
	next.expires = expiresAfter(u.now, askAgainAfter)
	u.set(n, old, next)
	u.unsettled = append(u.unsettled, work)
	*old, err = u.get(n, store.Whole)
	return err
}
