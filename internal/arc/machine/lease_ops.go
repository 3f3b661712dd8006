package machine

import (
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// leaseWriteOf is writeOf for the kinds of leases and locks.
func leaseWriteOf(kind kv.Kind) (w write, known bool) {
	switch kind {
	case wire.GrantLease:
		w = onLease((*lease).grant)
	case wire.RenewLease:
		w = onLease((*lease).renew)
	case wire.JoinLease:
		w = onLease((*lease).join)
	case wire.RevokeLease:
		w = onLease((*lease).revoke)
	case wire.DropLease:
		w = onLease((*lease).drop)
	case wire.ConfirmBinding:
		w = write{store.Whole, (*update).confirm}
	case wire.RemoveLeased, wire.ExpireLeased:
		w = write{store.Head, (*update).removeLeased}
	case wire.TakeLock:
		w = onLock((*lock).take)
	case wire.QueueForLock:
		w = onLock((*lock).enqueue)
	case wire.RenewLock:
		w = onLock((*lock).renew)
	case wire.NoteLock:
		w = onLock((*lock).setNote)
	case wire.ReleaseLock:
		w = onLock((*lock).release)
	}
	return w, w.run != nil
}

// usesLeases reports that an operation needs an arc that knows leases and locks' queues.
func usesLeases(op *wire.Op) bool {
	return op.OfLeases() || op.Table.OfLeases() || op.Binding != nil || op.Lease != ""
}

// validLeases is what Valid asks of an operation that usesLeases, beyond the usual.
func validLeases(op *wire.Op) bool {
	switch {
	case !op.Binding.Valid() || op.Txn != nil:
		return false
	case op.OfLeases():
		return validLeaseKind(op)
	case op.Table.OfLeases():
		return !op.Writes()
	}
	// Only Binding is sent, so a put with Lease alone would make a key that stays.
	return op.Kind == kv.Put && op.Table == wire.Users && op.Binding != nil
}

func validLeaseKind(op *wire.Op) bool {
	if op.Key == "" && op.Kind != wire.ReadLeased || op.Stale || op.If != kv.Always {
		return false
	}
	switch op.Kind {
	case wire.GrantLease:
		return op.Table == wire.Leases && op.TTL > 0
	case wire.RenewLease, wire.JoinLease, wire.RevokeLease, wire.DropLease:
		return op.Table == wire.Leases
	case wire.ConfirmBinding:
		return op.Table == wire.Bindings
	case wire.RemoveLeased, wire.ExpireLeased, wire.ReadLeased:
		return op.Table == wire.Users && op.Binding != nil
	case wire.TakeLock, wire.QueueForLock, wire.RenewLock:
		return op.Table == wire.Locks && op.TTL > 0
	}
	return op.Table == wire.Locks
}

// startsLease reports that an operation may add a lease or a lock.
func startsLease(op *wire.Op) bool {
	return op.Kind == wire.GrantLease || op.Kind == wire.TakeLock || op.Kind == wire.QueueForLock
}

// readLeases is Read for the kinds of leases and locks.
func (m *Machine) readLeases(n name, op *wire.Op, now wire.Time) (Reading, error) {
	switch op.Kind {
	case wire.ReadLock:
		return m.readLock(n, now)
	case wire.AwaitLock:
		return m.awaitLock(n, op, now)
	}
	return m.readPage(op, op.From, now)
}

// afterErase deals with the records that depend on one which has gone.
func (u *update) afterErase(n name, old *record) error {
	switch {
	case old.leased:
		return u.unbind(n)
	case n.table == wire.Locks:
		return u.lockFreed(n)
	}
	return nil
}
