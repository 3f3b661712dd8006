package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

// transact runs a transaction on a store that has them. kv.Store does not demand that,
// since programs implement it too.
func transact(ctx context.Context, store kv.Store, txn kv.Txn) (kv.TxnResult, error) {
	transactor, ok := store.(kv.Transactor)
	if !ok {
		return kv.TxnResult{}, fmt.Errorf("%w: this store has no transactions", kv.ErrInvalid)
	}
	return transactor.Transact(ctx, txn)
}

func (s *Server) txn(w http.ResponseWriter, r *http.Request) error {
	if err := options(r).err; err != nil {
		return err
	}
	size := r.ContentLength
	if size < 0 {
		size = rpc.MaxTxnText
	}
	release, err := s.reserve(r.Context(), size)
	if err != nil {
		return err
	}
	defer release()
	txn, err := rpc.ReadTxn(s.upload(w, r))
	if err != nil {
		return err
	}
	result, err := transact(r.Context(), s.storeOf(r), txn)
	if errors.Is(err, kv.ErrCondition) {
		w.Header().Set(rpc.FailedHeader, strconv.Itoa(result.Failed))
	}
	Reply(w, rpc.TxnResultOf(txn, result), err)
	return nil
}

// submit is the store's Submit, also for a transaction in a frame.
func (p *pipe) submit(op kv.Op, done func(kv.Result, error)) {
	if op.Kind != rpc.TxnKind {
		p.store.Submit(op, done)
		return
	}
	var txn rpc.FramedTxn
	if codec.Decode(op.Value, &txn) != nil || slices.ContainsFunc(txn.Then, func(op kv.Op) bool { return op.Kind == kv.Get }) {
		done(kv.Result{}, rpc.Invalidf("this frame holds no transaction that only writes; use %s", rpc.TxnPath))
		return
	}
	go func() {
		result, err := transact(context.Background(), p.store, kv.Txn(txn))
		done(kv.Result{Number: int64(result.Failed)}, err)
	}()
}
