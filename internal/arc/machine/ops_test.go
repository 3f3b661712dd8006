package machine_test

import (
	"testing"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// An entry that fits no message would stop its arc for good, and guests can ask for anything.
func TestNoValidWriteMakesAnEntryTooLargeToSend(t *testing.T) {
	large := make([]byte, kv.MaxInline)
	var steps []wire.TxnStep
	for _, key := range []string{"a", "b", "c", "d"} {
		steps = append(steps, wire.TxnStep{Key: key, Value: large[:kv.MaxInline-200]})
	}
	for kind := range kv.Kind(32) {
		for n := range len(steps) + 1 {
			for _, plain := range []kv.Op{{Kind: kind}, {Kind: kind, Key: "k"}, {Kind: kind, Value: large}, {Kind: kind, Key: "k", Value: large}} {
				op := wire.Op{Op: plain, Txn: &wire.Txn{Steps: steps[:n], Spans: make([]wire.Span, wire.MaxSteps), Finished: make([]wire.TxnID, wire.MaxSteps)}}
				if !machine.Valid(&op) || !op.Writes() {
					continue
				}
				entry := codec.Append(nil, &wire.Entry{Batch: wire.Batch{Commands: []wire.Command{{Op: op}}}})
				if len(entry)+2*machine.MaxCost > wire.MaxFrame {
					t.Errorf("kind %d with %d steps makes an entry of %d bytes", kind, n, len(entry))
				}
			}
		}
	}
}
