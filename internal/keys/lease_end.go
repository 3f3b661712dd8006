package keys

import (
	"cmp"
	"iter"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// leaseWindow is how many writes to one lease's keys are under way at once.
const leaseWindow = 128

// leasedKeys yields a lease's keys as their buckets answer. It goes on after an error, so that
// an arc which is down holds up only its own keys.
func (t Task) leasedKeys(l *lease) iter.Seq2[string, error] {
	type page struct {
		from uint64
		wire.Result
	}
	return func(yield func(string, error) bool) {
		var pages []page
		read := func(from uint64) {
			op := wire.Op{Op: kv.Op{Kind: wire.ReadLeased}, From: from, Binding: l.id()}
			t.rt.Start(op, func(r wire.Result) { pages = append(pages, page{from, r}) })
		}
		for _, bucket := range l.Buckets {
			read(bucket.First())
		}
		for left := len(l.Buckets); left > 0; left-- {
			for len(pages) == 0 {
				if err := t.rt.Wait(forever); err != nil {
					yield("", interrupted(false, err))
					return
				}
			}
			p := pages[0]
			pages[0], pages = page{}, pages[1:]
			err := failureOf(l.name, &p.Result)
			if err == nil && p.Last < p.from {
				err = errBackwards
			}
			if err != nil && !yield("", err) {
				return
			}
			if err == nil && p.Last < wire.BucketOf(p.from).Last() {
				read(p.Last + 1)
				left++
			}
			for _, item := range p.Items {
				if !yield(item.Key, nil) {
					return
				}
			}
		}
	}
}

// doAll runs operations that are safe to repeat. It tries all, and returns the first error.
func (t Task) doAll(ops iter.Seq2[wire.Op, error]) (failed error) {
	var calls pipeline
	for op, err := range ops {
		if err == nil {
			calls.push(t.start(op))
			err = t.drain(&calls, leaseWindow)
		}
		failed = cmp.Or(failed, err)
	}
	return cmp.Or(failed, t.drain(&calls, 0))
}

func removeLeasedOp(key string, id *wire.LeaseID, why wire.Change) wire.Op {
	op := wire.Op{Op: kv.Op{Kind: wire.ExpireLeased, Key: key}, Binding: id}
	if why == wire.Removed {
		op.Kind = wire.RemoveLeased
	}
	return op
}

// clearLease removes the keys of a lease that has ended, and then its record. Any peer may do
// so at any time, also beside another.
func (t Task) clearLease(name string) error {
	l, err := t.readLease(name)
	if err != nil || !l.Ended() {
		return err
	}
	err = t.doAll(func(yield func(wire.Op, error) bool) {
		t.leasedKeys(&l)(func(key string, err error) bool { return yield(removeLeasedOp(key, l.id(), l.End), err) })
	})
	if err != nil {
		return err
	}
	drop := leaseOp(wire.DropLease, name)
	drop.Version = l.Granted
	_, err = t.repeat(drop)
	return err
}

// SettleLeases starts the work that an arc has asked for. The arc asks again for what fails.
func (t Task) SettleLeases(work []wire.Unsettled) {
	for _, group := range byLease(work) {
		if group[0].Key == "" {
			t.settle(group[0].Lease, func(t Task) error { return t.clearLease(group[0].Lease.Name) })
		} else {
			t.settle(group[0], func(t Task) error { return t.checkBindings(group, true) })
		}
	}
}

func (t Task) settle(what any, work func(Task) error) {
	if t.settling.claim(what) {
		t.spawn(func(t Task) {
			defer t.settling.release(what)
			_ = work(t)
		})
	}
}

// byLease groups the bindings of each lease. An ended lease is a group of its own.
func byLease(work []wire.Unsettled) (groups [][]wire.Unsettled) {
	places := map[wire.LeaseID]int{}
	for _, w := range work {
		if i, seen := places[w.Lease]; seen && w.Key != "" {
			groups[i] = append(groups[i], w)
			continue
		}
		if w.Key != "" {
			places[w.Lease] = len(groups)
		}
		groups = append(groups, []wire.Unsettled{w})
	}
	return groups
}

// checkBindings removes the keys of one lease if that has ended. If it is alive now, after the
// bindings were made, whoever clears it will find them.
func (t Task) checkBindings(bindings []wire.Unsettled, confirm bool) error {
	id := bindings[0].Lease
	l, err := t.readLease(id.Name)
	alive := l.alive() && l.Granted == id.Granted
	if err != nil || alive && !confirm {
		return err
	}
	return t.doAll(func(yield func(wire.Op, error) bool) {
		for _, b := range bindings {
			op := removeLeasedOp(b.Key, &id, l.End)
			if alive {
				op = wire.Op{Table: wire.Bindings, Op: kv.Op{Kind: wire.ConfirmBinding, Key: b.Key, Version: b.Made}}
			}
			if !yield(op, nil) {
				return
			}
		}
	})
}

// SweepLeased removes the keys at positions first to last whose leases are gone. Only a
// recovery leaves such, which has lost a lease's record or brought back a key.
func (t Task) SweepLeased(first, last uint64) (failed error) {
	scan := wire.Op{Op: kv.Op{Kind: wire.Scan}, Table: wire.Bindings, From: first, Values: true}
	for page, err := range t.pages(scan, last) {
		if err != nil {
			return err
		}
		bindings := make([]wire.Unsettled, len(page))
		for i, item := range page {
			bindings[i].Key = item.Key
			if codec.Decode(item.Value, &bindings[i].LeaseBinding) != nil {
				return errBadLease
			}
		}
		for _, group := range byLease(bindings) {
			failed = cmp.Or(failed, t.checkBindings(group, false))
		}
	}
	return failed
}
