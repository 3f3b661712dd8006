package dht

import (
	"context"

	"github.com/kringle/kringle/kv"
)

var _ kv.Transactor = (*Node)(nil)

// Transact runs operations on any keys as one, if all its compares hold. kv.Update builds
// on it, for a function that reads before it decides what to write.
func (n *Node) Transact(ctx context.Context, txn kv.Txn) (kv.TxnResult, error) {
	return n.keyService.Transact(ctx, txn)
}
