package main

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/kringle/kringle/kv"
)

// redisDoor is stock go-redis, with a connection for each caller.
type redisDoor struct{ *redis.Client }

func (r redisDoor) Put(ctx context.Context, _ int, key string, value []byte) error {
	if len(value) > kv.MaxBuffered {
		return errors.ErrUnsupported
	}
	return r.Set(ctx, key, value, 0).Err()
}

func (r redisDoor) Get(ctx context.Context, _ int, key string) (int64, error) {
	value, err := r.Client.Get(ctx, key).Result()
	return int64(len(value)), err
}

func (r redisDoor) do(ctx context.Context, op kv.Op) error {
	switch {
	case op.Stale:
		return errors.ErrUnsupported
	case op.If == kv.IfVersion:
		return r.Do(ctx, "SET", op.Key, op.Value, "IFEQ", number).Err()
	case op.Kind == kv.Put:
		return r.Set(ctx, op.Key, op.Value, op.TTL).Err()
	case op.Kind == kv.Touch:
		return r.Expire(ctx, op.Key, op.TTL).Err()
	}
	return r.Do(ctx, map[kv.Kind]string{kv.Get: "GET", kv.Stat: "STRLEN", kv.Add: "INCR", kv.Remove: "DEL"}[op.Kind], op.Key).Err()
}

func (r redisDoor) transact(ctx context.Context, ops []kv.Op) error {
	_, err := r.TxPipelined(ctx, func(multi redis.Pipeliner) error {
		for _, op := range ops {
			if op.Kind == kv.Put {
				multi.Set(ctx, op.Key, op.Value, 0)
			} else {
				multi.Get(ctx, op.Key)
			}
		}
		return nil
	})
	return err
}

func (r redisDoor) list(ctx context.Context, selected kv.Range) (int, error) {
	if selected != (kv.Range{Prefix: selected.Prefix}) {
		return 0, errors.ErrUnsupported
	}
	keys, err := r.Keys(ctx, selected.Prefix+"*").Result()
	return len(keys), err
}

func (r redisDoor) publish(ctx context.Context, channel string, data []byte) error {
	return r.Publish(ctx, channel, data).Err()
}

func (r redisDoor) subscribe(ctx context.Context, channel string, heard func()) error {
	subscription := r.Subscribe(ctx, channel)
	context.AfterFunc(ctx, func() { _ = subscription.Close() })
	for range subscription.Channel() {
		heard()
	}
	return ctx.Err()
}

func (redisDoor) removePrefix(context.Context, string) (int, error) { return 0, errors.ErrUnsupported }

func (redisDoor) lock(context.Context, string) error { return errors.ErrUnsupported }

func (redisDoor) waiters(context.Context, string) (int, error) { return 0, errors.ErrUnsupported }

func (redisDoor) renew(context.Context, string) error { return errors.ErrUnsupported }

func (redisDoor) revoke(context.Context, string) error { return errors.ErrUnsupported }

func (redisDoor) watch(context.Context, string, bool, func()) error { return errors.ErrUnsupported }
