package machine

import (
	"errors"
	"slices"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// A transaction in one arc is one Commit. Across arcs, all but the last Prepare, the last
// commits and records that as a decision, and the others Resolve by it. Whoever finds an
// intent that has waited too long may Abort at the decision's arc. One log orders the
// commit and the abort, so the first wins, and no clock bears on what is true.

// stepOf returns what runs a step of a transaction, or nil for any other operation.
func stepOf(op *wire.Op) func(*update, *wire.Op) (Outcome, error) {
	if op.Watch != nil {
		return watchStep(op.Kind)
	}
	if op.Txn == nil {
		return nil
	}
	switch op.Kind {
	case wire.Prepare:
		return (*update).prepare
	case wire.Commit:
		return (*update).commitTxn
	case wire.Resolve:
		return (*update).resolve
	case wire.KeepAlive:
		return (*update).keepAlive
	case wire.Abort:
		return (*update).abort
	case wire.Forget:
		return (*update).forget
	}
	return nil
}

func validSteps(txn *wire.Txn) bool {
	size, keys := 0, make(map[string]bool, len(txn.Steps))
	unknown := func(c wire.Check) bool { return c.If > kv.IfValue }
	for i := range txn.Steps {
		s := &txn.Steps[i]
		size += s.Bytes()
		later := i > 0 && s.Key == txn.Steps[i-1].Key && len(s.Checks) == 0
		if s.Key == "" || len(s.Key) > kv.MaxKey || keys[s.Key] && !later || len(s.Value) > kv.MaxInline {
			return false
		}
		if s.Action > wire.Retime || !s.Binding.Valid() || !validExpiry(s.TTL, s.ExpireAt) || slices.ContainsFunc(s.Checks, unknown) {
			return false
		}
		keys[s.Key] = true
	}
	return size <= wire.MaxStepBytes
}

func userName(key string) name {
	return name{table: wire.Users, position: wire.Position(wire.Users, key), key: key}
}

// target is a key, its steps, and its record before the transaction.
type target struct {
	name
	steps []wire.TxnStep
	old   record
	// own is the intent that the transaction has there already, if any.
	own record
}

// targets finds the keys of all steps, unless some lie in another arc.
func (u *update) targets(txn *wire.Txn) (targets []target, inArc bool) {
	targets = make([]target, 0, len(txn.Steps))
	for steps := txn.Steps; len(steps) > 0; {
		n := 1
		for n < len(steps) && steps[n].Key == steps[0].Key {
			n++
		}
		t := target{name: userName(steps[0].Key), steps: steps[:n]}
		if !u.machine.arc.Contains(t.position) {
			return nil, false
		}
		targets, steps = append(targets, t), steps[n:]
	}
	return targets, true
}

// check says whether the steps may be taken. Its outcome is OK if so.
func (u *update) check(txn *wire.Txn) ([]target, Outcome, error) {
	targets, inArc := u.targets(txn)
	if !inArc {
		return nil, Outcome{Status: wire.Straddles}, nil
	}
	for i := range targets {
		holder, err := u.intent(targets[i].name, store.Head)
		switch {
		case err != nil:
			return nil, Outcome{}, err
		case holder.exists() && holder.id == txn.ID && !holder.writes:
			targets[i].own = holder.record
		case holder.exists() && txn.NoWait:
			return nil, Outcome{Status: wire.Conflict}, nil
		case holder.exists():
			return nil, Outcome{Status: wire.Blocked}, nil
		}
	}
	for i := range targets {
		t, checks := &targets[i], targets[i].steps[0].Checks
		byValue := slices.ContainsFunc(checks, func(c wire.Check) bool { return c.If == kv.IfValue })
		var err error
		t.old, err = u.get(t.name, store.WholeIf(byValue))
		if err != nil {
			outcome, err := u.failAlone(err)
			return nil, outcome, err
		}
		if err := u.expire(t.name, &t.old); err != nil {
			return nil, Outcome{}, err
		}
		for _, c := range checks {
			if !c.Holds(t.old.version, t.old.value, t.old.manifest) {
				return nil, Outcome{Status: wire.ConditionFailed, Number: c.Number}, nil
			}
		}
	}
	return targets, Outcome{}, nil
}

// prepare leaves an intent on compared keys too, or they could change before the commit.
func (u *update) prepare(op *wire.Op) (Outcome, error) {
	targets, outcome, err := u.check(op.Txn)
	for _, t := range targets {
		u.set(intentName(t.name), &t.own, record{value: encodeIntent(op.Txn.ID, t.steps)})
		u.prepared.add(t.name, t.steps)
	}
	return outcome, err
}

// takeAll makes the writes of one key, each with a version of its own.
func (u *update) takeAll(steps []wire.TxnStep, t *target) (err error) {
	for i := 0; i < len(steps) && err == nil; i++ {
		if i > 0 && steps[i-1].Action != wire.Hold {
			t.old, err = u.get(t.name, store.Head)
		}
		if err == nil {
			err = u.take(&steps[i], t)
		}
	}
	return err
}

func (u *update) take(step *wire.TxnStep, t *target) (err error) {
	switch step.Action {
	case wire.Write:
		op := kv.Op{Value: step.Value, TTL: step.TTL, ExpireAt: step.ExpireAt, KeepTTL: step.KeepTTL}
		_, err = u.put(t.name, &wire.Op{Op: op, Binding: step.Binding}, &t.old)
	case wire.Delete:
		_, err = u.remove(t.name, nil, &t.old)
	case wire.Retime:
		t.old, err = u.get(t.name, store.Whole)
		if err != nil {
			_, err = u.failAlone(err) // A lost value needs no new time.
			return err
		}
		_, err = u.touch(t.name, &wire.Op{Op: kv.Op{TTL: step.TTL, ExpireAt: step.ExpireAt}}, &t.old)
	}
	return err
}

// commitTxn answers with the arc's version, which serves the caller's next one as Since.
func (u *update) commitTxn(op *wire.Op) (Outcome, error) {
	txn := op.Txn
	var d decision
	if len(txn.Spans) > 0 {
		var err error
		d, err = u.decision(txn.ID)
		if err != nil {
			return Outcome{}, err
		}
		// An abort is recorded after the first Prepare, and so after Since. If it has been
		// forgotten, the horizon has passed Since.
		if !d.inArc || d.State != wire.TxnPending || txn.Since < u.header.Horizon {
			return Outcome{Status: wire.Aborted, Version: u.header.Version}, nil
		}
	}
	targets, outcome, err := u.check(txn)
	if outcome.Status != wire.OK || err != nil {
		return outcome, err
	}
	for i := range targets {
		t := &targets[i]
		if err := u.takeAll(t.steps, t); err != nil {
			return Outcome{}, err
		}
		if t.own.exists() {
			u.log(intentName(t.name), &t.own, record{}, wire.Removed)
		}
	}
	if len(txn.Spans) > 0 {
		u.decide(&d, wire.Decision{State: wire.TxnCommitted, Spans: txn.Spans})
	}
	return Outcome{Version: u.header.Version}, nil
}

// resolve may be repeated, and by anyone: it leaves other transactions' intents alone.
func (u *update) resolve(op *wire.Op) (Outcome, error) {
	targets, inArc := u.targets(op.Txn)
	if !inArc {
		return Outcome{Status: wire.Straddles}, nil
	}
	for _, t := range targets {
		held, err := u.intent(t.name, store.Head)
		if err != nil {
			return Outcome{}, err
		}
		if !held.exists() || held.id != op.Txn.ID {
			continue
		}
		if op.Txn.Committed && held.writes {
			if err := u.fulfil(&t); err != nil {
				return Outcome{}, err
			}
		}
		u.log(intentName(t.name), &held.record, record{}, wire.Removed)
		delete(u.prepared.intents, t.name)
	}
	return Outcome{}, nil
}

func (u *update) fulfil(t *target) (err error) {
	t.old, err = u.get(t.name, store.Head)
	if err != nil {
		return err
	}
	// The machine's is out of date if this entry has changed the intent.
	if p := u.machine.preparedFor(t.name); p != nil && u.lastChange(intentName(t.name)) == nil {
		return u.takeAll(p.intents[t.name], t)
	}
	held, err := u.intent(t.name, store.Whole)
	if u.onlyCopy && errors.Is(err, store.ErrDamaged) {
		// The new value is lost, and the old one must not pass for it. An empty manifest
		// answers every read with an error, until the key is put or removed.
		err = u.supersedeUpload(&t.old)
		u.set(t.name, &t.old, record{manifest: true})
		return err
	}
	if err != nil {
		return err
	}
	steps, err := held.steps()
	if err != nil {
		return err
	}
	return u.takeAll(steps, t)
}
