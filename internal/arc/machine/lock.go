package machine

import (
	"slices"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// A held lock is a record in Locks, with its holder as the value and its lease as the TTL.
// That is all that LevelBase has, and peers of that level still take locks with plain writes.
// The rest is in a record of Queues. Whatever removes the first record grants the lock to the
// next waiter in the same entry, so nobody finds it free and jumps the queue.

// lock is a lock's two records while one command changes them.
type lock struct {
	u    *update
	name name
	held *record
	queue
	// waitersChanged says that the queue's record must be written. shown says that watchers
	// would see a difference, so the lock's record, which they follow, must be written too.
	waitersChanged, shown bool
}

// onLock makes a write of a step on a lock.
func onLock(step func(*lock, wire.Contender, *wire.Op) (Outcome, error)) write {
	return write{store.Whole, func(u *update, n name, op *wire.Op, old *record) (Outcome, error) {
		var c wire.Contender
		if codec.Decode(op.Value, &c) != nil {
			return Outcome{Status: wire.Invalid}, nil
		}
		q, err := loadQueue(u.get, n, old)
		if err != nil {
			return u.failAlone(err)
		}
		return step(&lock{u: u, name: n, held: old, queue: q}, c, op)
	}}
}

func (l *lock) heldBy(c wire.Contender) bool { return string(l.held.value) == c.Holder }

// refusal counts the holder's time by the clock that ends it, or waiters would keep asking too early.
func (l *lock) refusal() Outcome {
	return Outcome{Status: wire.ConditionFailed, Number: int64(max(l.held.expires-l.u.now.Earlier, 0))}
}

func (l *lock) take(c wire.Contender, op *wire.Op) (Outcome, error) {
	if l.held.exists() {
		return l.renew(c, op)
	}
	l.grant(waiter{c, expiresAfter(l.u.now, op.TTL)})
	return Outcome{Version: l.token}, nil
}

// grant gives a waiter no more time than it had left. So however many have died, they are
// all gone one lease later.
func (l *lock) grant(w waiter) {
	l.token = l.u.set(l.name, l.held, record{value: []byte(w.Holder), expires: w.expires})
	l.note = w.Note
	l.saveQueue()
}

func (l *lock) renew(c wire.Contender, op *wire.Op) (Outcome, error) {
	if !l.heldBy(c) {
		return l.refusal(), nil
	}
	l.dropDead()
	version := l.u.set(l.name, l.held, record{value: l.held.value, expires: expiresAfter(l.u.now, op.TTL)})
	if l.waitersChanged {
		l.saveQueue()
	}
	return Outcome{Version: version}, nil
}

func (l *lock) enqueue(c wire.Contender, op *wire.Op) (Outcome, error) {
	if !l.held.exists() || l.heldBy(c) {
		_, err := l.take(c, op)
		return Outcome{Version: l.token}, err
	}
	// A renewal that comes late still keeps the place, unless another command came first.
	expires, place := expiresAfter(l.u.now, op.TTL), l.place(c)
	if place >= 0 {
		l.waiters[place].expires = expires
	}
	l.dropDead()
	if place < 0 {
		if !l.hasRoomFor(c) {
			return Outcome{Status: wire.Busy, Existed: true}, nil
		}
		l.waiters, l.shown = append(l.waiters, waiter{c, expires}), true
	}
	l.save()
	return l.refusal(), nil
}

func (l *lock) setNote(c wire.Contender, _ *wire.Op) (Outcome, error) {
	if !l.heldBy(c) {
		return l.refusal(), nil
	}
	l.note, l.shown = c.Note, true
	l.save()
	return Outcome{Version: l.token}, nil
}

func (l *lock) release(c wire.Contender, _ *wire.Op) (Outcome, error) {
	if l.heldBy(c) {
		l.u.log(l.name, l.held, record{}, wire.Removed)
		l.handOver()
	} else if place := l.place(c); place >= 0 {
		l.waiters, l.shown = slices.Delete(l.waiters, place, place+1), true
		l.save()
	}
	return Outcome{}, nil
}

// lockFreed follows a lock's expiry, or its release by a plain write.
func (u *update) lockFreed(n name) error {
	if u.header.Level < LevelTransactions {
		return nil
	}
	q, err := loadQueue(u.get, n, &record{})
	if err == nil {
		(&lock{u: u, name: n, queue: q}).handOver()
	}
	return err
}

func (l *lock) handOver() {
	l.held = &record{}
	l.dropDead()
	switch {
	case len(l.waiters) > 0:
		next := l.waiters[0]
		l.waiters = l.waiters[1:]
		l.grant(next)
	case l.stored.exists():
		l.u.log(queueName(l.name), &l.stored, record{}, wire.Removed)
	}
}

func (l *lock) dropDead() {
	before := len(l.waiters)
	l.waiters = slices.DeleteFunc(l.waiters, func(w waiter) bool { return w.expires <= l.u.now.Earlier })
	if len(l.waiters) < before {
		l.waitersChanged, l.shown = true, true
	}
}

func (l *lock) save() {
	if l.shown {
		l.u.set(l.name, l.held, *l.held)
	}
	l.saveQueue()
}

func (l *lock) saveQueue() {
	l.u.set(queueName(l.name), &l.stored, record{value: codec.Append(nil, &l.queue)})
}
