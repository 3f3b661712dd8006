package api

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

func (s *Server) txn(w http.ResponseWriter, r *http.Request) error {
	if err := options(r).err; err != nil {
		return err
	}
	size := r.ContentLength
	if size == kv.UnknownSize {
		size = kv.MaxTxnBytes
	}
	hold, err := s.reserve(r.Context(), size)
	if err != nil {
		return err
	}
	defer hold.Release()
	read, packed := rpc.ReadTxn, r.Header.Get("Content-Type") == rpc.PackedType
	if packed {
		read = func(body io.Reader) (kv.Txn, error) { return rpc.ReadPackedTxn(body, r.ContentLength) }
	}
	body := s.upload(w, r)
	txn, err := read(body)
	if errors.Is(err, kv.ErrInvalid) || errors.Is(err, kv.ErrTooLarge) {
		// Many clients read no answer before they have sent all, and would only see a reset.
		hold.Release()
		_, _ = io.CopyN(io.Discard, body, rpc.MaxTxnText)
	}
	if err != nil {
		return err
	}
	result, kept, err := s.transact(r, txn, hold, size)
	defer kept.Release()
	if errors.Is(err, kv.ErrCondition) {
		w.Header().Set(rpc.FailedHeader, strconv.Itoa(result.Failed))
	}
	if packed && err == nil {
		w.Header().Set("Content-Type", rpc.PackedType)
		_, _ = w.Write(codec.Append(nil, (*rpc.FramedResults)(&result.Results)))
		return nil
	}
	Reply(w, rpc.TxnResultOf(txn, result), err)
	return nil
}

// transact runs a transaction for whose request size bytes are held. It also returns the
// memory in which the values that it has read may wait for the client.
func (s *Server) transact(r *http.Request, txn kv.Txn, hold *budget.Hold, size int64) (kv.TxnResult, *budget.Hold, error) {
	ctx, store := r.Context(), s.storeOf(r)
	if !slices.ContainsFunc(txn.Then, func(op kv.Op) bool { return op.Kind == kv.Get }) {
		result, err := store.Transact(ctx, txn)
		return result, nil, err
	}
	expected, err := s.memory.Expect(ctx)
	if err != nil {
		return kv.TxnResult{}, nil, errNoMemory
	}
	result, err := store.Transact(ctx, txn)
	var read int64
	for i := range result.Results {
		read += int64(len(result.Results[i].Value))
	}
	s.memory.Found(expected, read)
	kept, fits := s.memory.TryReserve(read, clientOf(ctx))
	// What a write has read cannot be asked for again, so it is sent in any case.
	if fits || slices.ContainsFunc(txn.Then, func(op kv.Op) bool { return !rpc.Reads(op) }) {
		return result, kept, err
	}
	// Those who wait must hold nothing, so the values are read again.
	hold.Release()
	kept, err = s.reserve(ctx, size+read)
	if err != nil {
		return kv.TxnResult{}, nil, err
	}
	result, err = store.Transact(ctx, txn)
	return result, kept, err
}
