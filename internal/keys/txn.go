package keys

import (
	"errors"
	"slices"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// keepAliveEvery is well below the time after which others give a transaction up.
const keepAliveEvery = 150 * time.Millisecond

// Transact implements kv.Transactor's Transact.
func (t Task) Transact(txn kv.Txn) (kv.TxnResult, error) {
	plan, err := planTxn(txn)
	if err != nil || len(plan.steps) == 0 {
		return kv.TxnResult{}, err
	}
	if plan.writes {
		return t.commitTxn(plan)
	}
	return t.readTxn(plan)
}

// commitTxn makes attempts, each under an ID of its own, until one has an outcome.
func (t Task) commitTxn(plan *txnPlan) (kv.TxnResult, error) {
	inOrder := false
	for end := t.Now() + patience; ; {
		a := &attempt{Task: t, plan: plan, inOrder: inOrder}
		err := a.run()
		if err == nil {
			return a.result, nil
		}
		f, _ := errors.AsType[*failure](err)
		switch {
		case f == nil:
			return kv.TxnResult{}, err
		case f.status == wire.ConditionFailed:
			return plan.txn.Failure(a.result.Failed)
		case f.status != wire.Conflict && f.status != wire.Straddles && f.status != wire.Aborted || t.Now() >= end:
			return kv.TxnResult{}, err
		}
		inOrder = inOrder || f.status == wire.Conflict
	}
}

// attempt is one try at a transaction. Only its Commit can make anything happen.
type attempt struct {
	Task
	plan *txnPlan
	// inOrder takes the keys one part after the other, and waits for each. Otherwise all
	// parts go at once, and none may wait, since two transactions could wait for each other.
	inOrder bool

	id wire.TxnID
	// held is the steps that may have an intent, and spans is where.
	held  []*txnStep
	spans []wire.Span
	// keepAliveAt is when the next sign of life is due, and keepAlive is the last one, if any.
	keepAliveAt time.Duration
	keepAlive   *call
	result      kv.TxnResult
}

func (a *attempt) run() error {
	parts := a.cutIntoParts(a.plan.steps)
	last := parts[len(parts)-1]
	a.id = wire.TxnID{Position: last[0].position, Nonce: a.rt.Random()}
	a.keepAliveAt = a.Now() + keepAliveEvery
	// A retried Commit gets only its outcome back, so whatever is read is prepared.
	if last.reads() {
		last = nil
	} else {
		parts = parts[:len(parts)-1]
	}
	_, since := a.txns.arcAt(a.id.Position)

	err := a.prepare(parts)
	if err == nil {
		a.result.Results, err = a.read()
	}
	if err != nil {
		a.finishLater(false)
		return notDone(err)
	}
	r, err := a.await(a.start(last.op(wire.Commit, wire.Txn{ID: a.id, Spans: a.spans, Since: since})))
	if r.Status == wire.OK || r.Status == wire.Aborted {
		a.txns.note(r.Arc, r.Version)
	}
	// After an unknown outcome the intents stay, for the arcs' leaders to ask about.
	if !errors.Is(err, kv.ErrUnknown) {
		a.finishLater(err == nil)
	}
	return err
}

func (a *attempt) prepare(parts []txnPart) error {
	mayWait := a.inOrder || len(parts) == 1
	var calls []*call
	for _, part := range parts {
		c := a.start(part.op(wire.Prepare, wire.Txn{ID: a.id, NoWait: !mayWait, Spans: slices.Clip(a.spans)}))
		calls = append(calls, c)
		if !mayWait {
			continue
		}
		if err := a.prepared(part, c); err != nil {
			return err
		}
	}
	if mayWait {
		return nil
	}
	// All are awaited, or an intent could arrive after the word to drop it.
	var first error
	for i, c := range calls {
		if err := a.prepared(parts[i], c); first == nil {
			first = err
		}
	}
	return first
}

func (a *attempt) prepared(part txnPart, c *call) error {
	_, err := a.await(c)
	if err == nil || errors.Is(err, kv.ErrUnknown) {
		a.held = append(a.held, part...)
		a.spans = append(a.spans, part.span())
	}
	return err
}

// read gets the values beneath the attempt's own intents, which nobody else can change. If
// the intents have been given up meanwhile, the Commit fails.
func (a *attempt) read() ([]kv.Result, error) {
	steps := slices.DeleteFunc(slices.Clone(a.plan.steps), func(s *txnStep) bool { return len(s.gets) == 0 })
	get := func(i int) wire.Op {
		op := steps[i].read()
		op.Txn = &wire.Txn{ID: a.id}
		return op
	}
	found, err := a.readAll(len(steps), get, a.await)
	if err != nil {
		return nil, err
	}
	return a.plan.results(steps, found)
}

// await is wait, with signs of life to the arc that decides.
func (a *attempt) await(c *call) (wire.Result, error) {
	for !c.ended {
		if a.Now() >= a.keepAliveAt {
			a.keepAliveAt = a.Now() + keepAliveEvery
			// A transaction in one arc has no intent for anyone to give up. And signs of life
			// must not pile up where the ring is slow already.
			hasIntents := c.op.Kind != wire.Commit || len(a.spans) > 0
			if hasIntents && (a.keepAlive == nil || a.keepAlive.ended) {
				a.keepAlive = a.start(txnPart{}.op(wire.KeepAlive, wire.Txn{ID: a.id}))
			}
		}
		if err := a.rt.Wait(a.keepAliveAt - a.Now()); err != nil {
			break
		}
	}
	r, err := a.wait(c)
	a.txns.note(r.Arc, 0)
	if r.Status == wire.ConditionFailed {
		a.result.Failed = int(r.Number)
	}
	return r, err
}

// finishLater resolves the intents while the caller goes on. A read of their keys waits for that.
func (a *attempt) finishLater(committed bool) {
	recorded := committed && len(a.held) > 0 || a.keepAlive != nil
	if len(a.held) == 0 && !recorded {
		return
	}
	a.spawn(func(t Task) {
		// What fails here is finished by the leaders of the arcs.
		if t.resolve(a.id, a.held, committed) == nil && recorded {
			t.forget(a.id)
		}
	})
}
