package wire

import (
	"bytes"
	"time"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
	"github.com/kringle/kringle/kv"
)

// TxnID names one attempt at a transaction.
type TxnID struct {
	// Position is where it is decided.
	Position uint64
	Nonce    uint64
}

// TxnIDSize is the length of a TxnID as a key.
const TxnIDSize = 16

// Key returns the ID as the key of its Decision.
func (id TxnID) Key() string { return string(codec.Append(make([]byte, 0, TxnIDSize), &id)) }

// Code implements codec.Coder.
func (id *TxnID) Code(c *codec.Codec) {
	c.Fixed(&id.Position)
	c.Fixed(&id.Nonce)
}

// Action is what a transaction does to a key.
type Action uint8

// The actions.
const (
	// Hold only keeps others from changing the key.
	Hold Action = iota
	Write
	Delete
	// Retime gives the key a new time of expiry, or none, if it exists.
	Retime
)

// These bound the steps of one operation, so that its log entry fits in a message. MaxSteps
// bounds its other lists too.
const (
	MaxStepBytes = 3 << 20
	MaxSteps     = 4096
)

// Fetch is the kind of Op that reads the keys of Txn.Steps, in the arc at From.
// The result has an Item for each, which is zero if the key is absent. With Values, those
// that are at hand are included. Last and Gap are as for a Stat of an absent key, and Version
// is set if all were read at one moment.
const Fetch kv.Kind = 31

// TxnStep is what a transaction wants of one key. More steps of that key may follow it at
// once, without checks. They are later writes, of transactions that have been merged.
type TxnStep struct {
	Key string
	// Checks must all hold.
	Checks []Check

	Action  Action
	Value   []byte
	TTL     time.Duration
	KeepTTL bool
	// ExpireAt is as in kv.Op.
	ExpireAt int64
	// Binding is as in Op.
	Binding *LeaseID
}

// Fields implements field.Lister.
func (s *TxnStep) Fields(c *codec.Codec) {
	field.String(c, 1, &s.Key)
	field.Repeated(c, 2, &s.Checks, MaxSteps)
	field.Uint(c, 3, &s.Action)
	field.Bytes(c, 4, &s.Value)
	field.Int(c, 5, &s.TTL)
	field.Bool(c, 6, &s.KeepTTL)
	field.Int(c, 7, &s.ExpireAt)
	field.Optional(c, 10, &s.Binding)
}

// Bytes is about the memory that the step takes.
func (s *TxnStep) Bytes() int {
	size := len(s.Key) + len(s.Value) + s.Binding.Bytes() + 128
	if s.Action == Retime {
		size += 8 << 10 // It writes a whole value again.
	}
	for _, check := range s.Checks {
		size += len(check.Value) + 48
	}
	return size
}

// Check is one compare of a step's key.
type Check struct {
	// Number is the caller's, and comes back as the result's if the check fails.
	Number  int64
	If      kv.Condition
	Version kv.Version
	Value   []byte
}

// Fields implements field.Lister.
func (k *Check) Fields(c *codec.Codec) {
	field.Int(c, 1, &k.Number)
	field.Uint(c, 2, &k.If)
	field.Uint(c, 3, &k.Version)
	field.Bytes(c, 4, &k.Value)
}

// Holds judges a key by its version, which is 0 if it is absent, and its value.
func (k *Check) Holds(version kv.Version, value []byte, manifest bool) bool {
	switch k.If {
	case kv.IfAbsent:
		return version == 0
	case kv.IfPresent:
		return version != 0
	case kv.IfVersion:
		return version != 0 && version == k.Version
	case kv.IfValue:
		return version != 0 && !manifest && bytes.Equal(value, k.Value)
	}
	return true
}

// Span is the positions from First to Last.
type Span struct{ First, Last uint64 }

// Code implements codec.Coder.
func (s *Span) Code(c *codec.Codec) {
	c.Fixed(&s.First)
	c.Fixed(&s.Last)
}

// Txn holds the operands of a transaction's steps.
type Txn struct {
	ID    TxnID
	Steps []TxnStep
	// NoWait makes a step fail with Conflict where it would wait.
	NoWait bool
	// Spans is where the transaction has intents so far.
	Spans []Span
	// Since, for a Commit, is a version that its arc had before the first Prepare.
	Since kv.Version
	// Committed tells a Resolve to make the writes.
	Committed bool
	// Finished tells a Forget whose decisions no intent needs any more.
	Finished []TxnID
}

// Fields implements field.Lister.
func (t *Txn) Fields(c *codec.Codec) {
	field.Packed(c, 1, func() { t.ID.Code(c) })
	field.Repeated(c, 2, &t.Steps, MaxSteps)
	field.Bool(c, 3, &t.NoWait)
	field.Packed(c, 4, func() { codec.List(c, &t.Spans, MaxSteps) })
	field.Uint(c, 5, &t.Since)
	field.Bool(c, 6, &t.Committed)
	field.Packed(c, 7, func() { codec.List(c, &t.Finished, MaxSteps) })
}

func (t *Txn) bytes() int {
	size := TxnIDSize * (len(t.Spans) + len(t.Finished))
	for i := range t.Steps {
		size += t.Steps[i].Bytes()
	}
	return size
}

// TxnState is how far a transaction has come.
type TxnState uint8

// The states of a Decision.
const (
	TxnPending TxnState = iota
	TxnCommitted
	TxnAborted
)

// Decision is the value of a record in Decisions.
type Decision struct {
	State TxnState
	// Spans is where a committed transaction may still have intents.
	Spans []Span
}

// Code implements codec.Coder.
func (d *Decision) Code(c *codec.Codec) {
	codec.Uint(c, &d.State)
	codec.List(c, &d.Spans, MaxSteps)
}
