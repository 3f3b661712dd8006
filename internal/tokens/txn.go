package tokens

import (
	"context"
	"fmt"
	"slices"

	"github.com/kringle/kringle/kv"
)

var errKeepTTL = fmt.Errorf("%w: with this token every key has a lifetime, so a put that keeps it needs a compare of its key", kv.ErrInvalid)

// Transact implements kv.Transactor.
func (g *Grant) Transact(ctx context.Context, txn kv.Txn) (kv.TxnResult, error) {
	txn, err := g.confineTxn(txn)
	if err != nil {
		return kv.TxnResult{}, err
	}
	result, err := g.peer.Transact(ctx, txn)
	return result, g.explain(err)
}

func (g *Grant) confineTxn(txn kv.Txn) (_ kv.Txn, err error) {
	txn = kv.Txn{If: slices.Clone(txn.If), Then: slices.Clone(txn.Then)}
	compared := map[string]kv.Condition{}
	for i := range txn.If {
		c := &txn.If[i]
		if c.Key, err = g.resolve(c.Key, false); err != nil {
			return kv.Txn{}, err
		}
		compared[c.Key] = c.If
	}
	for i := range txn.Then {
		op := &txn.Then[i]
		if *op, err = g.confine(*op); err != nil {
			return kv.Txn{}, err
		}
		if !g.mayLastForever(*op) {
			continue
		}
		switch compared[op.Key] {
		case kv.Always:
			return kv.Txn{}, errKeepTTL
		case kv.IfAbsent:
			op.KeepTTL, op.TTL = false, g.token.KeyTTL
		}
	}
	return txn, nil
}
