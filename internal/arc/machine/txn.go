package machine

import (
	"errors"
	"slices"

	"github.com/kringle/kringle/internal/codec"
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
		if s.Key == "" || len(s.Key) > kv.MaxKey || keys[s.Key] || len(s.Value) > kv.MaxInline {
			return false
		}
		if s.Action > wire.Delete || s.TTL < 0 || s.TTL > kv.MaxTTL || slices.ContainsFunc(s.Checks, unknown) {
			return false
		}
		keys[s.Key] = true
	}
	return size <= wire.MaxStepBytes
}

func userName(key string) name {
	return name{table: wire.Users, position: wire.Position(wire.Users, key), key: key}
}

// target is a step's key, and its record before the transaction.
type target struct {
	name
	old record
}

// targets finds the keys of all steps, unless some lie in another arc.
func (u *update) targets(txn *wire.Txn) (targets []target, inArc bool) {
	targets = make([]target, len(txn.Steps))
	for i := range txn.Steps {
		targets[i].name = userName(txn.Steps[i].Key)
		if !u.machine.arc.Contains(targets[i].position) {
			return nil, false
		}
	}
	return targets, true
}

// check says whether the steps may be taken. Its outcome is OK if so.
func (u *update) check(txn *wire.Txn) ([]target, Outcome, error) {
	targets, inArc := u.targets(txn)
	if !inArc {
		return nil, Outcome{Status: wire.Straddles}, nil
	}
	for _, t := range targets {
		holder, err := u.intent(t.name, store.Head)
		switch {
		case err != nil:
			return nil, Outcome{}, err
		case holder.exists() && txn.NoWait:
			return nil, Outcome{Status: wire.Conflict}, nil
		case holder.exists():
			return nil, Outcome{Status: wire.Blocked}, nil
		}
	}
	for i := range targets {
		t, checks := &targets[i], txn.Steps[i].Checks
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
	for i, t := range targets {
		value := codec.Append(nil, &intent{id: op.Txn.ID, step: op.Txn.Steps[i]})
		u.set(intentName(t.name), &record{}, record{value: value})
	}
	return outcome, err
}

func (u *update) take(step *wire.TxnStep, t *target) (err error) {
	switch step.Action {
	case wire.Write:
		_, err = u.put(t.name, &wire.Op{Op: kv.Op{Value: step.Value, TTL: step.TTL, KeepTTL: step.KeepTTL}}, &t.old)
	case wire.Delete:
		_, err = u.remove(t.name, nil, &t.old)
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
		if err := u.take(&txn.Steps[i], &targets[i]); err != nil {
			return Outcome{}, err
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
		if op.Txn.Committed && held.step.Action != wire.Hold {
			if err := u.fulfil(&t); err != nil {
				return Outcome{}, err
			}
		}
		u.log(intentName(t.name), &held.record, record{}, wire.Removed)
	}
	return Outcome{}, nil
}

func (u *update) fulfil(t *target) (err error) {
	t.old, err = u.get(t.name, store.Head)
	if err != nil {
		return err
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
	return u.take(&held.step, t)
}
