package keys

import (
	"context"
	"iter"

	"github.com/kringle/kringle/kv"
)

var _ kv.Ranger = (*Service)(nil)

// Range implements kv.Ranger.
func (s *Service) Range(ctx context.Context, r kv.Range) iter.Seq2[kv.Item, error] {
	return func(yield func(kv.Item, error) bool) { s.task(ctx).Range(r)(yield) }
}

// RemovePrefix implements kv.Ranger.
func (s *Service) RemovePrefix(ctx context.Context, prefix string, o kv.RemoveOptions) (kv.Removal, error) {
	return s.task(ctx).RemovePrefix(prefix, o)
}
