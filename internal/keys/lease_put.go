package keys

import (
	"slices"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

func joinOp(op *kv.Op) wire.Op {
	join := leaseOp(wire.JoinLease, op.Lease)
	join.From = wire.Position(wire.Users, op.Key)
	return join
}

// joined awaits a joinOp, and returns what its put must be bound to.
func (t Task) joined(c *call) (*wire.LeaseID, error) {
	r, err := t.insist(c)
	if r.Status == wire.ConditionFailed {
		err = leaseEnded(c.op.Key)
	}
	return &wire.LeaseID{Name: c.op.Key, Granted: r.Version}, notDone(err)
}

// join tells a put's lease, if it has one, where the key will be.
func (t Task) join(op *kv.Op) (*wire.LeaseID, error) {
	if op.Lease == "" {
		return nil, nil
	}
	return t.joined(t.start(joinOp(op)))
}

// onceWithLease is once for a user's operation, which may name a lease.
func (t Task) onceWithLease(op wire.Op) (r wire.Result, err error) {
	op.Binding, err = t.join(&op.Op)
	if err != nil {
		return wire.Result{}, err
	}
	return t.once(op)
}

func hasLease(op kv.Op) bool { return op.Lease != "" }

// joinAll is join for many puts, of which each has a lease. It returns the bindings by key.
func (t Task) joinAll(puts []kv.Op) (map[string]*wire.LeaseID, error) {
	bindings := map[string]*wire.LeaseID{}
	for window := range slices.Chunk(puts, leaseWindow) {
		var calls pipeline
		for i := range window {
			calls.push(t.start(joinOp(&window[i])))
		}
		for _, put := range window {
			id, err := t.joined(calls.pop())
			if err != nil {
				return nil, err
			}
			bindings[put.Key] = id
		}
	}
	return bindings, nil
}

// commitWithLeases is commitTxn for a transaction whose puts may name leases.
func (t Task) commitWithLeases(c *txnCall) (kv.TxnResult, error) {
	plan := c.plan
	if !slices.ContainsFunc(plan.txn.Then, hasLease) {
		return t.commitTxn(c)
	}
	puts := slices.DeleteFunc(slices.Clone(plan.txn.Then), func(op kv.Op) bool { return !hasLease(op) })
	bindings, err := t.joinAll(puts)
	if err != nil {
		return kv.TxnResult{Failed: -1}, err
	}
	for _, s := range plan.steps {
		s.Binding = bindings[s.Key]
	}
	return t.commitTxn(c)
}
