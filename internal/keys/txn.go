package keys

import (
	"errors"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// queueFor is how long a transaction waits to be merged with others. Those before it may be
// waiting for an arc that it does not need.
const queueFor = 250 * time.Millisecond

// Transact implements kv.Transactor's Transact.
func (t Task) Transact(txn kv.Txn) (kv.TxnResult, error) {
	plan, err := planTxn(txn)
	if err != nil || len(plan.steps) == 0 {
		return kv.TxnResult{}, err
	}
	if plan.writes {
		return t.commitWithLeases(&txnCall{plan: plan})
	}
	return t.readTxn(plan)
}

// commitTxn leaves the work to another task, which may serve several callers, and goes on
// after they have been answered.
func (t Task) commitTxn(c *txnCall) (kv.TxnResult, error) {
	q := &t.txns.queue
	c.wake = t.rt.Wake
	limit, due := forever, t.Now()+queueFor
	if g := q.enter(c); g != nil {
		t.startGroup(g)
	} else {
		limit = queueFor
	}
	for !q.all(txnEnded, c) {
		if err := t.rt.Wait(limit); err != nil {
			if was := q.abandon(c); was != txnEnded {
				return kv.TxnResult{}, interrupted(was == txnCommitting, err)
			}
		}
		if limit < forever && t.Now() >= due {
			limit = forever
			if q.move(txnQueued, txnRunning, c) {
				t.startGroup(alone(c))
			}
		}
	}
	return c.result, c.err
}

func (t Task) startGroup(g *txnGroup) { t.spawn(func(t Task) { t.runGroup(g) }) }

// runGroup makes attempts, each under an ID of its own, until one has an outcome.
func (t Task) runGroup(g *txnGroup) {
	began, conflicts := t.Now(), 0
	for holder := g.calls[0].holder; ; holder = nil {
		a := &attempt{Task: t, txnGroup: g, began: began, conflicts: conflicts}
		if holder != nil {
			a.inherit(holder)
		}
		err := a.run()
		status := wire.OK
		if f, ok := errors.AsType[*failure](err); ok {
			status = f.status
		}
		if status != wire.Conflict && status != wire.Straddles && status != wire.Aborted || t.Now() >= began+patience {
			a.result.Contended = conflicts > 0
			a.finish(err, func() { t.endGroup(g, a.result, status, err) })
			return
		}
		a.finish(err, func() {})
		if status == wire.Conflict {
			conflicts++
		}
	}
}

// endGroup answers a group's callers, and starts the next group.
func (t Task) endGroup(g *txnGroup, result kv.TxnResult, status wire.Status, err error) {
	q := &t.txns.queue
	if next := q.release(g); next != nil {
		t.startGroup(next)
	}
	for _, c := range g.calls {
		switch {
		case err == nil && result.Results == nil:
			q.end(c, kv.TxnResult{Results: make([]kv.Result, len(c.plan.txn.Then)), Contended: result.Contended}, nil)
		case err == nil:
			q.end(c, result, nil)
		case len(g.calls) > 1 && !errors.Is(err, kv.ErrUnknown):
			t.startGroup(alone(c)) // The failure may be another's.
		case status == wire.ConditionFailed:
			failed, err := c.plan.txn.Failure(result.Failed)
			q.end(c, failed, err)
		default:
			q.end(c, kv.TxnResult{}, err)
		}
	}
}
