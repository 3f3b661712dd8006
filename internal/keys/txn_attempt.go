package keys

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	// keepAliveEvery is well below the time after which others give a transaction up.
	keepAliveEvery = 150 * time.Millisecond
	// mergedFor is how long merged transactions try to get their keys. Then each goes alone,
	// since not all may need the arc that holds them up.
	mergedFor = time.Second
	// After inOrder conflicts an attempt takes its parts one by one.
	inOrder = 2
)

var (
	errGivenUp  = fmt.Errorf("%w: the transaction was given up before its commit", kv.ErrUnavailable)
	errOverArcs = fmt.Errorf("%w: the transaction's keys lie in more than %d arcs; split it", kv.ErrTooLarge, wire.MaxSteps)
)

// attempt is one try at a transaction. Only its Commit can make anything happen.
type attempt struct {
	Task
	*txnGroup
	// began is the time of the group's first attempt, and conflicts counts those that met one.
	began     time.Duration
	conflicts int

	// noWait says that it has taken over from a Hold.
	noWait bool

	id wire.TxnID
	// since is a version that the deciding arc had before the first Prepare.
	since kv.Version
	// committed is the steps that the Commit has taken.
	committed txnPart
	// held is the steps that may have an intent, and spans is where.
	held  []*txnStep
	spans []wire.Span
	// keepAliveAt is when the next sign of life is due, and keepAlive is the last one, if any.
	keepAliveAt time.Duration
	keepAlive   *call
	result      kv.TxnResult
}

// begin names the attempt. The arc of its last part decides it.
func (a *attempt) begin(parts []txnPart) {
	a.id = wire.TxnID{Position: parts[len(parts)-1][0].position, Nonce: a.rt.Random()}
	a.keepAliveAt = a.Now() + keepAliveEvery
	_, a.since = a.txns.arcAt(a.id.Position)
}

func (a *attempt) run() error {
	parts := a.cutIntoParts(a.plan.steps)
	if len(parts)+len(a.spans) > wire.MaxSteps {
		return errOverArcs
	}
	if !a.noWait {
		a.begin(parts)
	}
	// A retried Commit gets only its outcome back, so whatever is read is prepared.
	var last txnPart
	deciding, _ := a.txns.arcAt(a.id.Position)
	if part := parts[len(parts)-1]; !part.reads() && deciding.Contains(part[0].position) {
		last, parts = part, parts[:len(parts)-1]
	}

	err := a.prepare(parts)
	if err == nil {
		a.result.Results, err = a.read()
	}
	if err != nil {
		return notDone(err)
	}
	if !a.txns.queue.move(txnRunning, txnCommitting, a.calls...) {
		return errGivenUp
	}
	r, err := a.await(a.start(last.op(wire.Commit, wire.Txn{ID: a.id, Spans: a.spans, Since: a.since, NoWait: a.noWait})))
	if r.Status == wire.OK || r.Status == wire.Aborted {
		a.txns.note(r.Arc, r.Version)
	}
	if err == nil {
		a.committed = last
	} else if !errors.Is(err, kv.ErrUnknown) {
		a.txns.queue.move(txnCommitting, txnRunning, a.calls...)
	}
	return err
}

// prepare takes the keys. A part may wait for its keys only while no later part has any,
// or two transactions could wait for each other. So at first all go at once, and none may
// wait. After a conflict the first part leads, which is enough where all want the same keys.
// After another they go one by one.
func (a *attempt) prepare(parts []txnPart) error {
	for i := 0; len(parts) > 0 && !a.noWait && (len(parts) == 1 || a.conflicts >= inOrder || i < a.conflicts); i++ {
		if err := a.prepared(parts[0], a.startPrepare(parts[0], false)); err != nil {
			return err
		}
		parts = parts[1:]
	}
	calls := make([]*call, len(parts))
	for i, part := range parts {
		calls[i] = a.startPrepare(part, true)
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

func (a *attempt) startPrepare(part txnPart, noWait bool) *call {
	return a.start(part.op(wire.Prepare, wire.Txn{ID: a.id, NoWait: noWait, Spans: slices.Clip(a.spans)}))
}

func (a *attempt) prepared(part txnPart, c *call) error {
	_, err := a.await(c)
	if err == nil || !c.ended || errors.Is(err, kv.ErrUnknown) {
		a.held = append(a.held, part...)
		a.spans = append(a.spans, part.span())
	}
	return err
}

// read gets the values beneath the attempt's own intents, which nobody else can change. If
// the intents have been given up meanwhile, the Commit fails.
func (a *attempt) read() ([]kv.Result, error) {
	if !txnPart(a.plan.steps).reads() {
		return nil, nil
	}
	steps := slices.DeleteFunc(slices.Clone(a.plan.steps), func(s *txnStep) bool { return len(s.gets) == 0 })
	f := fetch{Task: a.Task, id: a.id, wait: a.await, wantsValue: func(s *txnStep) bool { return s.getsValue }}
	found, _, err := f.run(steps)
	if errors.Is(err, errChanged) {
		err = &failure{status: wire.Aborted} // Only a key that it no longer holds can change.
	}
	if err != nil {
		return nil, err
	}
	return a.plan.results(steps, found)
}

// await is wait, with signs of life to the arc that decides.
func (a *attempt) await(c *call) (wire.Result, error) {
	for !c.ended {
		if a.Now() >= a.keepAliveAt {
			if c.op.Kind != wire.Commit && a.givenUp() {
				return wire.Result{}, errGivenUp
			}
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

// givenUp reports that the attempt should not wait any longer for its keys.
func (a *attempt) givenUp() bool {
	return !a.txns.queue.all(txnRunning, a.calls...) || len(a.calls) > 1 && a.Now() >= a.began+mergedFor
}

// finish resolves the intents after run. It calls underWay as soon as whatever starts
// next is behind that in the arcs' logs. A read of the keys waits for it.
func (a *attempt) finish(outcome error, underWay func()) {
	// After an unknown outcome the intents stay, for the arcs' leaders to ask about.
	if errors.Is(outcome, kv.ErrUnknown) {
		underWay()
		return
	}
	committed := outcome == nil
	resolving := a.startResolve(a.id, a.stillHeld(), committed)
	underWay()
	// What fails here is finished by the leaders of the arcs.
	recorded := committed && len(a.held) > 0 || a.keepAlive != nil
	if a.awaitResolve(resolving) == nil && recorded {
		a.forget(a.id)
	}
}
