package machine

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// The levels. What an operation does never changes, because logs hold entries that
// earlier releases wrote. A new kind of write, or a new operand, needs a new level.
const (
	// LevelBase is all that data format 2 had.
	LevelBase wire.Level = 1 + iota
	// LevelTransactions adds transactions, and a TTL for a key that an Add creates.
	LevelTransactions

	// Latest is the highest level of this release.
	Latest = LevelTransactions
)

// Needs returns the level at which an arc may take an operation.
func Needs(op *wire.Op) wire.Level {
	switch {
	case op.Txn != nil, op.Names != nil, op.Pin != nil, usesLeases(op):
		return LevelTransactions
	case op.AbsentSince != 0, op.ExpireAt != 0, op.Kind == kv.Add && op.TTL > 0, op.Watch != nil && op.Writes():
		return LevelTransactions
	}
	return LevelBase
}

// Valid reports whether a caller may ask for an operation.
func Valid(op *wire.Op) bool {
	switch {
	case op.Table >= wire.Tables || op.If > kv.IfVersion:
		return false
	case len(op.Key) > kv.MaxKey || len(op.Value) > kv.MaxInline || !validExpiry(op.TTL, op.ExpireAt):
		return false
	case op.Names != nil && op.Kind != wire.Scan:
		return false
	case op.Table == wire.Archive:
		return false
	case op.Watch != nil:
		return validWatch(op)
	case op.OfPin() || op.Pin != nil:
		return validPin(op)
	case usesLeases(op) && !validLeases(op):
		return false
	case op.OfLeases():
		return true
	case op.StepOfTxn() || op.Kind == wire.Fetch:
		return op.Txn != nil && op.Table == wire.Users && op.Key == "" && op.Value == nil && validSteps(op.Txn)
	case op.Txn != nil && op.Writes():
		// Every operand is bounded, since an entry that fits no message would stop its arc.
		return false
	case op.Kind == wire.Scan || op.Kind == wire.Poll:
		return true
	case op.Kind > kv.Touch || op.Key == "" || ofTransactions(op.Table):
		return false
	case op.Manifest:
		// The upload must lie in its key's arc, whatever splits may come.
		return op.Kind == kv.Put && op.Table == wire.Users && len(op.Value) >= wire.UploadIDSize &&
			binary.BigEndian.Uint64(op.Value) == op.Position()
	}
	return true
}

func validExpiry(ttl time.Duration, at int64) bool {
	return 0 <= ttl && ttl <= kv.MaxTTL && 0 <= at && at <= kv.MaxExpireAt
}

// Grows reports that an operation needs room on the disk. The others must go on while
// it is full, because they are the way out.
func Grows(op *wire.Op) bool {
	if op.Kind == wire.Prepare || op.Kind == wire.Commit {
		return slices.ContainsFunc(op.Txn.Steps, func(s wire.TxnStep) bool { return s.Action == wire.Write })
	}
	return op.Kind == kv.Put || op.Kind == kv.Add || startsLease(op)
}

// MaxCost bounds the Cost of a batch of more than one command, so that its changes fit
// in one commit of the store.
const MaxCost = 128 << 10

// Cost is a write's share of a batch.
func Cost(op *wire.Op) int {
	// Beside the record, two entries of the index of expiry and one of names may hold the key.
	cost := op.Bytes() + 3*len(op.Key)
	if op.Kind == kv.Touch || op.Table == wire.Locks || op.Kind == wire.Resolve && op.Txn.Committed {
		cost += MaxCost / 16 // It writes whole values again, whatever their size.
	}
	return cost
}
