package dht

import (
	"context"

	"github.com/kringle/kringle/kv"
)

var (
	_ kv.Transactor = (*Node)(nil)
	_ kv.Holder     = (*Node)(nil)
)

// Transact runs operations on any keys as one, if all its compares hold. kv.Update builds
// on it, for a function that reads before it decides what to write.
func (n *Node) Transact(ctx context.Context, txn kv.Txn) (kv.TxnResult, error) {
	return n.keyService.Transact(ctx, txn)
}

// Hold is Transact for a caller that keeps losing its keys to other writers: see kv.Holder.
func (n *Node) Hold(ctx context.Context, keys []string, decide func() kv.Txn) (kv.TxnResult, error) {
	return n.keyService.Hold(ctx, keys, decide)
}
