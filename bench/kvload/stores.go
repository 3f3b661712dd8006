package kvload

import (
	"bytes"
	"context"
	"io"

	"github.com/kringle/kringle/kv"
)

// Stores is a Target of one or more peers of a ring, with callers spread evenly.
type Stores struct {
	Peers []kv.Store
	// Streamed uses Write and Open, as values too big for memory need.
	Streamed bool
}

// Put implements Target.
func (s Stores) Put(ctx context.Context, caller int, key string, value []byte) (err error) {
	peer := s.Peers[caller%len(s.Peers)]
	if s.Streamed {
		_, err = peer.Write(ctx, kv.Op{Key: key}, bytes.NewReader(value), int64(len(value)))
	} else {
		_, err = peer.Do(ctx, kv.Op{Kind: kv.Put, Key: key, Value: value})
	}
	return err
}

// Get implements Target.
func (s Stores) Get(ctx context.Context, caller int, key string) (int64, error) {
	peer := s.Peers[caller%len(s.Peers)]
	if !s.Streamed {
		r, err := peer.Do(ctx, kv.Op{Kind: kv.Get, Key: key})
		return int64(len(r.Value)), err
	}
	v, err := peer.Open(ctx, kv.Op{Key: key})
	if err != nil {
		return 0, err
	}
	defer v.Close()
	return io.Copy(io.Discard, v)
}
