package keys

import (
	"bytes"
	"context"
	"slices"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// Transact implements kv.Transactor. It copies values, as Do does.
func (s *Service) Transact(ctx context.Context, txn kv.Txn) (kv.TxnResult, error) {
	if err := ctx.Err(); err != nil {
		return kv.TxnResult{}, interrupted(false, err)
	}
	return copyResults(s.task(ctx).Transact(copyTxn(txn)))
}

// Hold implements kv.Holder.
func (s *Service) Hold(ctx context.Context, keys []string, decide func() kv.Txn) (kv.TxnResult, error) {
	return copyResults(s.task(ctx).Hold(keys, func() kv.Txn { return copyTxn(decide()) }))
}

func copyTxn(txn kv.Txn) kv.Txn {
	txn.If, txn.Then = slices.Clone(txn.If), slices.Clone(txn.Then)
	for i := range txn.If {
		txn.If[i].Value = bytes.Clone(txn.If[i].Value)
	}
	for i := range txn.Then {
		txn.Then[i].Value = bytes.Clone(txn.Then[i].Value)
	}
	return txn
}

func copyResults(result kv.TxnResult, err error) (kv.TxnResult, error) {
	for i := range result.Results {
		result.Results[i].Value = bytes.Clone(result.Results[i].Value)
	}
	return result, err
}

// Unfinished has the overdue transactions of an arc finished. It never blocks.
func (s *Service) Unfinished(arc wire.Arc, overdue kv.Version) {
	go s.task(s.ctx).FinishTxns(arc, overdue)
}
