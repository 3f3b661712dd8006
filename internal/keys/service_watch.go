package keys

import (
	"bytes"
	"context"
	"iter"

	"github.com/kringle/kringle/kv"
)

// Watch implements kv.Store.
func (s *Service) Watch(ctx context.Context, key string, prefix bool) iter.Seq2[kv.Event, error] {
	return s.WatchWith(ctx, key, kv.WatchOptions{Prefix: prefix})
}

// WatchWith is Watch with options.
func (s *Service) WatchWith(ctx context.Context, key string, o kv.WatchOptions) iter.Seq2[kv.Event, error] {
	return func(yield func(kv.Event, error) bool) {
		s.task(ctx).WatchWith(key, o)(func(e kv.Event, err error) bool {
			e.Value = bytes.Clone(e.Value) // Other watches and a local replica may share it.
			return yield(e, err)
		})
	}
}
