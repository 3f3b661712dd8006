package keys

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

var errBadLease = invalid("a lease's record cannot be read; check that all peers run the same version")

func checkLeaseLength(ttl time.Duration) error {
	if ttl < kv.MinLease || ttl > kv.MaxTTL {
		return invalid("a lease of %v is out of range; give %v to 100 years", ttl, kv.MinLease)
	}
	return nil
}

func checkLeaseName(name string) error { return checkKey("lease's name", name) }

func leaseOp(kind kv.Kind, name string) wire.Op {
	return wire.Op{Table: wire.Leases, Op: kv.Op{Kind: kind, Key: name}}
}

// noLease is kv.ErrNotFound for the lease of that name, which must not read as if a key were missing.
type noLease string

func (name noLease) Unwrap() error { return kv.ErrNotFound }

func (name noLease) Error() string {
	return fmt.Sprintf("lease %s has ended, or was never granted; grant it and put its keys again", quote(string(name)))
}

// leaseEnded is the error of a write that needs the lease.
func leaseEnded(name string) error {
	return fmt.Errorf("%w: %s", kv.ErrCondition, noLease(name).Error())
}

// GrantLease implements kv.Leaser's GrantLease.
func (t Task) GrantLease(name string, ttl time.Duration) error {
	if err := cmp.Or(checkLeaseName(name), checkLeaseLength(ttl)); err != nil {
		return err
	}
	op := leaseOp(wire.GrantLease, name)
	op.TTL = ttl
	for range leaseTries {
		r, err := t.once(op)
		if r.Status != wire.ConditionFailed {
			return err
		}
		// The name is not free until the keys of its last lease are gone.
		if err := t.clearLease(name); err != nil {
			return notDone(err)
		}
	}
	return fmt.Errorf("%w: others keep revoking lease %s; try again", kv.ErrUnavailable, quote(name))
}

// RenewLease implements kv.Leaser's RenewLease.
func (t Task) RenewLease(name string) error {
	if err := checkLeaseName(name); err != nil {
		return err
	}
	r, err := t.once(leaseOp(wire.RenewLease, name))
	if r.Status == wire.ConditionFailed {
		return leaseEnded(name)
	}
	return err
}

// RevokeLease implements kv.Leaser's RevokeLease.
func (t Task) RevokeLease(name string) error {
	if err := checkLeaseName(name); err != nil {
		return err
	}
	if _, err := t.once(leaseOp(wire.RevokeLease, name)); err != nil {
		return err
	}
	if err := t.clearLease(name); err != nil {
		return fmt.Errorf("%w: lease %s has ended, and the ring goes on removing its keys (%s)", kv.ErrUnknown, quote(name), err.Error())
	}
	return nil
}

// lease is a lease's record as it was read.
type lease struct {
	wire.LeaseRecord
	name string
	ttl  time.Duration
}

func (l *lease) id() *wire.LeaseID { return &wire.LeaseID{Name: l.name, Granted: l.Granted} }

func (l *lease) alive() bool { return l.Granted != 0 && !l.Ended() }

func (l *lease) state() kv.LeaseState {
	return kv.LeaseState{Name: l.name, Length: l.Length, TTL: l.ttl}
}

func decodeLease(name string, value []byte, ttl time.Duration) (lease, error) {
	l := lease{name: name, ttl: ttl}
	if codec.Decode(value, &l.LeaseRecord) != nil {
		return lease{}, errBadLease
	}
	return l, nil
}

// readLease returns a zero lease if there is no record.
func (t Task) readLease(name string) (lease, error) {
	r, err := t.repeat(leaseOp(kv.Get, name))
	if errors.Is(err, kv.ErrNotFound) {
		return lease{}, nil
	}
	if err != nil {
		return lease{}, err
	}
	return decodeLease(name, r.Value, r.TTL)
}

func (t Task) liveLease(name string) (lease, error) {
	if err := checkLeaseName(name); err != nil {
		return lease{}, err
	}
	l, err := t.readLease(name)
	if err == nil && !l.alive() {
		return lease{}, noLease(name)
	}
	return l, err
}

// ReadLease implements kv.Leaser's ReadLease.
func (t Task) ReadLease(name string) (kv.LeaseState, error) {
	l, err := t.liveLease(name)
	return l.state(), err
}

// ListLeases implements kv.Leaser's ListLeases.
func (t Task) ListLeases(prefix string) iter.Seq2[kv.LeaseState, error] {
	return func(yield func(kv.LeaseState, error) bool) {
		scan := leaseOp(wire.Scan, prefix)
		scan.Values = true
		items, err := t.sortedItems(scan)
		for i := 0; err == nil && i < len(items); i++ {
			var l lease
			l, err = decodeLease(items[i].Key, items[i].Value, items[i].TTL)
			if l.alive() && !yield(l.state(), nil) {
				return
			}
		}
		if err != nil {
			yield(kv.LeaseState{}, err)
		}
	}
}

// LeaseKeys implements kv.Leaser's LeaseKeys.
func (t Task) LeaseKeys(name string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		l, err := t.liveLease(name)
		if err != nil {
			yield("", err)
			return
		}
		for key, err := range t.leasedKeys(&l) {
			if !yield(key, err) || err != nil {
				return
			}
		}
	}
}
