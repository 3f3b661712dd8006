package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

// Transact runs operations on any keys as one, if all its compares hold. kv.Update builds
// on it, for a function that reads before it decides what to write.
func (c *Client) Transact(ctx context.Context, txn kv.Txn) (kv.TxnResult, error) {
	return c.transact(ctx, txn, 0)
}

var _ kv.Holder = (*Client)(nil)

// Hold makes writers of keys wait, for two seconds at most, and runs the transaction that
// decide returns. kv.Update turns to it when it keeps losing to other writers.
func (c *Client) Hold(ctx context.Context, keys []string, decide func() kv.Txn) (kv.TxnResult, error) {
	packed := codec.Append(nil, (*rpc.FramedKeys)(&keys))
	if len(packed) > rpc.MaxFramed || len(keys) > kv.MaxTxnItems {
		return c.Transact(ctx, decide())
	}
	held, err := c.callPacked(ctx, kv.Op{Kind: rpc.HoldKind, Value: packed}, false)
	if err != nil {
		return kv.TxnResult{}, err
	}
	return c.transact(ctx, decide(), held.Version)
}

// transact runs a transaction, which ends a hold unless that is 0.
func (c *Client) transact(ctx context.Context, txn kv.Txn, hold kv.Version) (kv.TxnResult, error) {
	if err := keys.CheckTxn(txn); err != nil {
		return kv.TxnResult{}, err
	}
	if slices.ContainsFunc(txn.Then, func(op kv.Op) bool { return op.AbsentSince != 0 }) {
		return kv.TxnResult{}, errEmbeddedOnly
	}
	packed := codec.Append(nil, (*rpc.FramedTxn)(&txn))
	var reply kv.Result
	var err error
	if len(packed) <= rpc.MaxFramed {
		writes := slices.ContainsFunc(txn.Then, func(op kv.Op) bool { return !rpc.Reads(op) })
		reply, err = c.callPacked(ctx, kv.Op{Kind: rpc.TxnKind, Value: packed, Version: hold}, writes)
	} else {
		if hold != 0 {
			// It would wait for its own hold, which ends by itself if this fails.
			_, _ = c.transact(ctx, kv.Txn{}, hold)
		}
		reply, err = c.transactLarge(ctx, packed)
	}
	if err != nil {
		return kv.TxnResult{Failed: int(reply.Number)}, err
	}
	if len(reply.Value) == 0 {
		return kv.TxnResult{Results: make([]kv.Result, len(txn.Then))}, nil
	}
	var results rpc.FramedResults
	if err := codec.Decode(reply.Value, &results); err != nil {
		return kv.TxnResult{}, broken(err, true)
	}
	return kv.TxnResult{Results: results}, nil
}

// transactLarge returns what the reply to a frame would hold.
func (c *Client) transactLarge(ctx context.Context, packed []byte) (kv.Result, error) {
	r := request{method: http.MethodPost, path: rpc.TxnPath, header: http.Header{"Content-Type": {rpc.PackedType}}, data: packed}
	response, err := c.do(ctx, r)
	if errors.Is(err, kv.ErrCondition) {
		failed, _ := strconv.ParseInt(response.Header.Get(rpc.FailedHeader), 10, 32)
		return kv.Result{Number: failed}, err
	}
	if err != nil {
		return kv.Result{}, err
	}
	defer response.Body.Close()
	results, err := io.ReadAll(response.Body)
	return kv.Result{Value: results}, err
}
