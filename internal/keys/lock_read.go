package keys

import (
	"cmp"
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// readsAhead is how many locks a listing reads at once.
const readsAhead = 16

func readLockOp(name string) wire.Op {
	return wire.Op{Table: wire.Locks, Op: kv.Op{Kind: wire.ReadLock, Key: name}}
}

// ReadLock implements kv.LockReader's ReadLock.
func (t Task) ReadLock(name string) (kv.LockState, error) {
	if err := checkKey("lock's name", name); err != nil {
		return kv.LockState{}, err
	}
	return t.lockState(t.start(readLockOp(name)))
}

func (t Task) lockState(c *call) (kv.LockState, error) {
	r, err := t.insist(c)
	if r.Status == wire.TooNew {
		return t.baseLockState(c.op.Key)
	}
	state := kv.LockState{Name: c.op.Key}
	for i, item := range r.Items {
		contender := kv.Contender{Holder: item.Key, Note: string(item.Value), TTL: item.TTL}
		if i == 0 {
			state.Contender, state.Token = contender, item.Version
		} else {
			state.Waiters = append(state.Waiters, contender)
		}
	}
	return state, err
}

// baseLockState reads a lock from an earlier release, which has no notes and no queue.
func (t Task) baseLockState(name string) (kv.LockState, error) {
	r, err := t.repeat(wire.Op{Table: wire.Locks, Op: kv.Op{Kind: kv.Get, Key: name}})
	if errors.Is(err, kv.ErrNotFound) {
		return kv.LockState{Name: name}, nil
	}
	return kv.LockState{Name: name, Contender: kv.Contender{Holder: string(r.Value), TTL: r.TTL}, Token: r.Version}, err
}

// sortedItems returns all that a scan of the whole ring finds, by name.
func (t Task) sortedItems(scan wire.Op) (items []wire.Item, err error) {
	if err := checkLength("prefix", scan.Key); err != nil {
		return nil, err
	}
	for page, err := range t.pages(scan, math.MaxUint64) {
		if err != nil {
			return nil, err
		}
		items = append(items, page...)
	}
	slices.SortFunc(items, func(a, b wire.Item) int { return cmp.Compare(a.Key, b.Key) })
	return items, nil
}

// lockNames also looks among the queues, since a scan leaves out a lock whose holder has
// just run out of time, though a waiter has it next.
func (t Task) lockNames(prefix string) (names []string, err error) {
	for _, table := range []wire.Table{wire.Locks, wire.Queues} {
		items, err := t.sortedItems(wire.Op{Table: table, Op: kv.Op{Kind: wire.Scan, Key: prefix}})
		if err != nil && !errors.Is(err, kv.ErrTooNew) {
			return nil, err
		}
		for _, item := range items {
			names = append(names, item.Key)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// ListLocks implements kv.LockReader's ListLocks.
func (t Task) ListLocks(prefix string) iter.Seq2[kv.LockState, error] {
	return func(yield func(kv.LockState, error) bool) {
		names, err := t.lockNames(prefix)
		var reads pipeline
		for err == nil && len(names)+len(reads) > 0 {
			for len(names) > 0 && len(reads) < readsAhead {
				reads.push(t.start(readLockOp(names[0])))
				names = names[1:]
			}
			var state kv.LockState
			state, err = t.lockState(reads.pop())
			if err == nil && state.Holder != "" && !yield(state, nil) {
				return
			}
		}
		if err != nil {
			yield(kv.LockState{}, err)
		}
	}
}

// WatchLock implements kv.LockReader's WatchLock. Every change that it must show writes the
// lock's record, so it reads the lock after each event of that, and after each gap.
func (t Task) WatchLock(name string) iter.Seq2[kv.LockState, error] {
	return func(yield func(kv.LockState, error) bool) {
		if err := checkKey("lock's name", name); err != nil {
			yield(kv.LockState{}, err)
			return
		}
		var last kv.LockState
		for _, err := range t.watchIn(wire.Locks, name, kv.WatchOptions{}) {
			var state kv.LockState
			if err == nil {
				state, err = t.readLockPatiently(name)
			}
			if err != nil {
				yield(kv.LockState{}, err)
				return
			}
			if !sameLock(&state, &last) && !yield(state, nil) {
				return
			}
			last = state
		}
	}
}

func (t Task) readLockPatiently(name string) (kv.LockState, error) {
	for {
		state, err := t.ReadLock(name)
		if !errors.Is(err, kv.ErrUnavailable) || t.Sleep(basePause) != nil {
			return state, err
		}
	}
}

// sameLock leaves out what renewals change.
func sameLock(a, b *kv.LockState) bool {
	same := func(a, b kv.Contender) bool { return a.Holder == b.Holder && a.Note == b.Note }
	return a.Name == b.Name && a.Token == b.Token && same(a.Contender, b.Contender) && slices.EqualFunc(a.Waiters, b.Waiters, same)
}
