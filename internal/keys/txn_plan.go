package keys

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// partBytes is the size at which the steps of one arc are cut into more than one part.
const partBytes = 512 << 10

// txnStep is all that a transaction does with one key.
type txnStep struct {
	wire.TxnStep
	position uint64
	// gets holds the places in Then of the operations that read it.
	gets []int
	// getsValue says that not all of those are Stats.
	getsValue bool
	// later holds the writes of transactions that were merged after this step's.
	later []wire.TxnStep
}

// last returns the step that says what becomes of the key.
func (s *txnStep) last() *wire.TxnStep {
	if len(s.later) > 0 {
		return &s.later[len(s.later)-1]
	}
	return &s.TxnStep
}

func reads(op kv.Op) bool { return op.Kind == kv.Get || op.Kind == kv.Stat }

// txnPlan is a transaction's steps, in the one order in which all transactions wait for
// keys. So none waits for another in a circle.
type txnPlan struct {
	txn    kv.Txn
	steps  []*txnStep
	writes bool
	bytes  int
}

func planTxn(txn kv.Txn) (*txnPlan, error) {
	if err := CheckTxn(txn); err != nil {
		return nil, err
	}
	p, byKey := &txnPlan{txn: txn}, map[string]*txnStep{}
	stepOf := func(key string) *txnStep {
		if byKey[key] == nil {
			byKey[key] = newTxnStep(key)
			p.steps = append(p.steps, byKey[key])
		}
		return byKey[key]
	}
	for i, c := range txn.If {
		s := stepOf(c.Key)
		s.Checks = append(s.Checks, wire.Check{Number: int64(i), If: c.If, Version: c.Version, Value: c.Value})
	}
	for i, op := range txn.Then {
		s := stepOf(op.Key)
		switch {
		case reads(op):
			s.gets = append(s.gets, i)
			s.getsValue = s.getsValue || op.Kind == kv.Get
		case s.Action != wire.Hold:
			return nil, invalid("the transaction writes %s twice; keep the last write", quote(op.Key))
		case op.Kind == kv.Put:
			s.Action, s.Value = wire.Write, op.Value
			s.TTL, s.ExpireAt, s.KeepTTL = op.TTL, op.ExpireAt, op.KeepTTL
		case op.Kind == kv.Touch:
			s.Action, s.TTL, s.ExpireAt = wire.Retime, op.TTL, op.ExpireAt
		default:
			s.Action = wire.Delete
		}
		p.writes = p.writes || !reads(op)
	}
	for _, s := range p.steps {
		p.bytes += s.Bytes()
		if s.Bytes() > wire.MaxStepBytes || len(s.Checks) > wire.MaxSteps {
			return nil, fmt.Errorf("%w: the compares of %s are too long together; compare its version instead", kv.ErrTooLarge, quote(s.Key))
		}
	}
	sortSteps(p.steps)
	return p, nil
}

func newTxnStep(key string) *txnStep {
	return &txnStep{TxnStep: wire.TxnStep{Key: key}, position: wire.Position(wire.Users, key)}
}

func sortSteps(steps []*txnStep) { slices.SortFunc(steps, compareSteps) }

func compareSteps(a, b *txnStep) int {
	return cmp.Or(cmp.Compare(a.position, b.position), cmp.Compare(a.Key, b.Key))
}

// CheckTxn says what is wrong with a transaction, if anything.
func CheckTxn(txn kv.Txn) error {
	if items := len(txn.If) + len(txn.Then); items > kv.MaxTxnItems {
		return fmt.Errorf("%w: the transaction has %d compares and operations; give at most %d", kv.ErrTooLarge, items, kv.MaxTxnItems)
	}
	size := 0
	for _, c := range txn.If {
		size += len(c.Key) + len(c.Value)
		if err := checkCompare(c); err != nil {
			return err
		}
	}
	for _, op := range txn.Then {
		size += len(op.Key) + len(op.Value)
		switch {
		case op.Kind == kv.Add:
			return invalid("a transaction can only get, stat, put, touch and remove")
		case op.If != kv.Always || op.Stale:
			return invalid("an operation of a transaction takes no condition and is never stale; give conditions as compares")
		case len(op.Value) > kv.MaxInline:
			return tooLarge(kv.MaxInline, "put it by itself, outside the transaction")
		}
		if err := Check(op); err != nil {
			return err
		}
	}
	if size > kv.MaxTxnBytes {
		return errOverTxn
	}
	return nil
}

func checkCompare(c kv.Compare) error {
	switch {
	case c.If == kv.Always || c.If > kv.IfValue:
		return invalid("the compare of %s has no condition; give a version, a value, absent or present", quote(c.Key))
	case (c.If == kv.IfVersion) != (c.Version != 0):
		return invalid("the compare of %s needs a version above 0 with the condition IfVersion, and none with any other", quote(c.Key))
	case c.If != kv.IfValue && len(c.Value) > 0:
		return invalid("the compare of %s has a value, which counts only with the condition IfValue", quote(c.Key))
	case len(c.Value) > kv.MaxInline:
		return errOverTxnValue
	}
	return checkKey("key", c.Key)
}

var (
	errOverTxnValue = tooLarge(kv.MaxInline, "a transaction cannot read such a value; get it by itself, and compare its version")
	errOverTxn      = fmt.Errorf("%w: the transaction's keys and values are over %d MiB; split it", kv.ErrTooLarge, kv.MaxTxnBytes>>20)
)

// txnPart is steps that go to one arc in one operation.
type txnPart []*txnStep

func (t Task) cutIntoParts(steps []*txnStep) []txnPart { return t.cutIntoPartsOf(partBytes, steps) }

func (t Task) cutIntoPartsOf(bytes int, steps []*txnStep) (parts []txnPart) {
	for len(steps) > 0 {
		arc, _ := t.txns.arcAt(steps[0].position)
		n := 1
		for size := steps[0].Bytes(); n < len(steps) && arc.Contains(steps[n].position); n++ {
			size += steps[n].Bytes()
			if size > bytes {
				break
			}
		}
		parts, steps = append(parts, steps[:n]), steps[n:]
	}
	return parts
}

func (p txnPart) span() wire.Span { return wire.Span{First: p[0].position, Last: p[len(p)-1].position} }

func (p txnPart) reads() bool {
	return slices.ContainsFunc(p, func(s *txnStep) bool { return len(s.gets) > 0 })
}

// op returns the operation that takes the steps. A Resolve or a Fetch needs only their keys.
func (p txnPart) op(kind kv.Kind, txn wire.Txn) wire.Op {
	txn.Steps = make([]wire.TxnStep, 0, len(p))
	for _, s := range p {
		if kind == wire.Resolve || kind == wire.Fetch {
			txn.Steps = append(txn.Steps, wire.TxnStep{Key: s.Key})
		} else {
			txn.Steps = append(append(txn.Steps, s.TxnStep), s.later...)
		}
	}
	op := wire.Op{Op: kv.Op{Kind: kind}, From: txn.ID.Position, Txn: &txn}
	if len(p) > 0 {
		op.From = p[0].position
	}
	return op
}
