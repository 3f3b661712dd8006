package client

import (
	"context"
	"encoding/json"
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

var _ kv.Transactor = (*Client)(nil)

// Transact runs operations on any keys as one, if all its compares hold. kv.Update builds
// on it, for a function that reads before it decides what to write.
func (c *Client) Transact(ctx context.Context, txn kv.Txn) (kv.TxnResult, error) {
	if err := keys.CheckTxn(txn); err != nil {
		return kv.TxnResult{}, err
	}
	// What a transaction reads may not fit in a frame, and cannot be asked for again.
	if !slices.ContainsFunc(txn.Then, func(op kv.Op) bool { return op.Kind == kv.Get }) {
		if frame := codec.Append(nil, (*rpc.FramedTxn)(&txn)); len(frame) <= rpc.MaxFramed {
			return c.transactFramed(ctx, frame, len(txn.Then))
		}
	}
	r, err := jsonRequest(http.MethodPost, rpc.TxnPath, rpc.TxnOf(txn))
	if err != nil {
		return kv.TxnResult{}, err
	}
	response, err := c.do(ctx, r)
	if errors.Is(err, kv.ErrCondition) {
		failed, _ := strconv.Atoi(response.Header.Get(rpc.FailedHeader))
		return kv.TxnResult{Failed: failed}, err
	}
	if err != nil {
		return kv.TxnResult{}, err
	}
	defer response.Body.Close()
	var result rpc.TxnResult
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return kv.TxnResult{}, err
	}
	if err := json.Unmarshal(text, &result); err != nil {
		return kv.TxnResult{}, broken(err, true)
	}
	return result.Result(), nil
}

func (c *Client) transactFramed(ctx context.Context, frame []byte, ops int) (kv.TxnResult, error) {
	r, err := keys.Await(ctx, func(op kv.Op, done func(kv.Result, error)) {
		if err := c.sendAnywhere(op, call{ctx: ctx, kind: op.Kind, done: done}, 1); err != nil {
			done(kv.Result{}, err)
		}
	}, kv.Op{Kind: rpc.TxnKind, Value: frame})
	if err != nil {
		return kv.TxnResult{Failed: int(r.Number)}, err
	}
	return kv.TxnResult{Results: make([]kv.Result, ops)}, nil
}
