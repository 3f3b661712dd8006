package kv

import (
	"context"
	"fmt"
)

const (
	// MaxTxnItems is the most compares and operations in one transaction, together.
	MaxTxnItems = 1 << 16
	// MaxTxnBytes is the most bytes of keys and values that one transaction takes, and the
	// most that it returns. Each value has at most MaxInline.
	MaxTxnBytes = 16 << 20
)

// Compare is a condition on one key.
type Compare struct {
	Key string
	If  Condition
	// Version is the operand of IfVersion, and Value that of IfValue.
	Version Version
	Value   []byte
}

// Txn is operations on any keys that all take effect at one moment, if all its compares
// hold at that moment. Otherwise none does.
type Txn struct {
	If []Compare
	// Then holds Gets, Stats, Puts, Touches and Removes, without conditions of their own. A
	// read sees the key as it was before the transaction. A key is written at most once, and a
	// Touch of an absent one does nothing.
	Then []Op
}

// TxnResult is the outcome of a Txn.
type TxnResult struct {
	// Results has one for each of Then. That of a read has Version 0 if the key is absent.
	// That of a write is zero.
	Results []Result
	// Failed is, with ErrCondition, the index of a compare that did not hold, or -1 if the
	// lease of a Put has ended.
	Failed int
	// Contended says, on an embedded peer, that it had to start again for another transaction's keys.
	Contended bool
}

// Transactor runs transactions.
type Transactor interface {
	Doer
	// Transact waits for the outcome of txn. Transactions are strictly serializable with each
	// other and with single operations. One takes effect at most once: after ErrUnknown
	// perhaps, and after any other error not at all.
	Transact(ctx context.Context, txn Txn) (TxnResult, error)
}

// Holder is a Transactor that lets a caller who keeps losing to other writers go first.
type Holder interface {
	// Hold makes writers of keys wait, calls decide at most once, and runs what that returns.
	// They wait for two seconds at most, so that must compare all that decide has read.
	Hold(ctx context.Context, keys []string, decide func() Txn) (TxnResult, error)
}

// Failure returns what a Transactor answers when a compare of t has not held.
func (t Txn) Failure(compare int) (TxnResult, error) {
	if compare < 0 || compare >= len(t.If) {
		return TxnResult{}, ErrCondition
	}
	return TxnResult{Failed: compare}, fmt.Errorf("%w: compare %d, of %.80q, does not hold", ErrCondition, compare+1, t.If[compare].Key)
}
