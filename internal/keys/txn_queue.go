package keys

import (
	"slices"
	"sync"

	"github.com/kringle/kringle/kv"
)

// txnState is how far a caller's transaction has come.
type txnState uint8

const (
	txnQueued txnState = iota
	txnRunning
	// txnCommitting may take effect, whatever its caller does now.
	txnCommitting
	txnEnded
	// txnAbandoned has lost its caller, and must not commit.
	txnAbandoned
)

// txnCall is one caller's transaction. The queue's mutex guards its state and its outcome.
type txnCall struct {
	plan *txnPlan
	wake func()
	// holder, if set, has intents for the first attempt to take over.
	holder *attempt

	state  txnState
	result kv.TxnResult
	err    error
}

// txnGroup is calls that run as one transaction.
type txnGroup struct {
	calls []*txnCall
	plan  *txnPlan
	// inTurn says that its keys are in the queue's busy.
	inTurn bool
}

func alone(c *txnCall) *txnGroup { return &txnGroup{calls: []*txnCall{c}, plan: c.plan} }

// txnQueue lets a peer's mergeable transactions on common keys take turns, in the order of
// their arrival. It bears on speed alone: the arcs keep transactions apart. The zero value works.
type txnQueue struct {
	mu      sync.Mutex
	waiting []*txnCall
	// busy holds the keys of the groups that have their turn, and wanted those of the waiting.
	busy, wanted map[string]bool
}

func touches(p *txnPlan, keys map[string]bool) bool {
	return slices.ContainsFunc(p.steps, func(s *txnStep) bool { return keys[s.Key] })
}

func mark(p *txnPlan, keys map[string]bool) {
	for _, s := range p.steps {
		keys[s.Key] = true
	}
}

// enter returns the group to run, or nil if the call must wait.
func (q *txnQueue) enter(c *txnCall) *txnGroup {
	inTurn := c.holder == nil && c.plan.mergeable()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.busy == nil {
		q.busy, q.wanted = map[string]bool{}, map[string]bool{}
	}
	if inTurn && (touches(c.plan, q.busy) || touches(c.plan, q.wanted)) {
		q.waiting = append(q.waiting, c)
		mark(c.plan, q.wanted)
		return nil
	}
	c.state = txnRunning
	g := alone(c)
	g.inTurn = inTurn
	if inTurn {
		mark(c.plan, q.busy)
	}
	return g
}

// release ends a group's turn, and returns the group to run next, if any.
func (q *txnQueue) release(g *txnGroup) *txnGroup {
	if !g.inTurn {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, s := range g.plan.steps {
		delete(q.busy, s.Key)
	}
	if len(q.waiting) == 0 {
		return nil
	}
	var m merger
	var calls []*txnCall
	clear(q.wanted)
	q.waiting = slices.DeleteFunc(q.waiting, func(c *txnCall) bool {
		if c.state != txnQueued {
			return true
		}
		if touches(c.plan, q.busy) || touches(c.plan, q.wanted) || !m.add(c.plan) {
			mark(c.plan, q.wanted)
			return false
		}
		c.state = txnRunning
		calls = append(calls, c)
		return true
	})
	if len(calls) == 0 {
		return nil
	}
	next := &txnGroup{calls: calls, plan: calls[0].plan, inTurn: true}
	if len(calls) > 1 {
		next.plan = m.plan()
	}
	mark(next.plan, q.busy)
	return next
}

// move gives all calls a new state if they all have the old one, and reports whether it did.
func (q *txnQueue) move(from, to txnState, calls ...*txnCall) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if slices.ContainsFunc(calls, func(c *txnCall) bool { return c.state != from }) {
		return false
	}
	for _, c := range calls {
		c.state = to
	}
	return true
}

// all reports that all calls have a state.
func (q *txnQueue) all(state txnState, calls ...*txnCall) bool { return q.move(state, state, calls...) }

// abandon returns the state that the call had. One that is committing goes on.
func (q *txnQueue) abandon(c *txnCall) txnState {
	q.mu.Lock()
	defer q.mu.Unlock()
	was := c.state
	if was < txnCommitting {
		c.state = txnAbandoned
	}
	return was
}

func (q *txnQueue) end(c *txnCall, result kv.TxnResult, err error) {
	q.mu.Lock()
	c.state, c.result, c.err = txnEnded, result, err
	q.mu.Unlock()
	c.wake()
}
