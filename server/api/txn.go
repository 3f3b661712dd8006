package api

import (
	"errors"
	"io"
	"net/http"
	"strconv"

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
	txn, err := read(s.upload(w, r))
	if err != nil {
		return err
	}
	result, err := s.storeOf(r).Transact(r.Context(), txn)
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
