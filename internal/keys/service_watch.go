package keys

import (
	"context"
	"iter"

	"github.com/kringle/kringle/kv"
)

// WatchWith is Watch with options.
func (s *Service) WatchWith(ctx context.Context, key string, o kv.WatchOptions) iter.Seq2[kv.Event, error] {
	if o.Since != "" || o.Initial {
		return func(yield func(kv.Event, error) bool) {
			yield(kv.Event{}, invalid("this peer can only watch from now on"))
		}
	}
	return s.Watch(ctx, key, o.Prefix)
}
