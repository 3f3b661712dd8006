//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/kringle/kringle/internal/wait"
)

const keys = 20_000

var value = strings.Repeat("v", 100)

// limiter counts the calls in a window, as the common libraries do.
var limiter = redis.NewScript(`
	redis.call('set', KEYS[1], 0, 'EX', ARGV[2], 'NX')
	local used = redis.call('incrby', KEYS[1], ARGV[1])
	return {used, redis.call('pttl', KEYS[1])}`)

func anyKey(prefix string) string { return prefix + strconv.Itoa(rand.IntN(keys)) }

func set(ctx context.Context, db redis.Cmdable) error {
	return db.Set(ctx, anyKey("v"), value, 0).Err()
}
func get(ctx context.Context, db redis.Cmdable) error  { return db.Get(ctx, anyKey("v")).Err() }
func incr(ctx context.Context, db redis.Cmdable) error { return db.Incr(ctx, anyKey("n")).Err() }

var works = []work{
	{name: "rate limiter on one key, 64 callers", callers: 64, each: 1, prepare: countsEachCall,
		call: func(ctx context.Context, db *redis.Client) error {
			return limiter.Run(ctx, db, []string{"hot"}, 1, 3600).Err()
		}},
	{name: "rate limiter on any key, 64 callers", callers: 64, each: 1,
		call: func(ctx context.Context, db *redis.Client) error {
			return limiter.Run(ctx, db, []string{anyKey("limit")}, 1, 3600).Err()
		}},
	plain("SET", set, 64, 1), plain("GET", get, 64, 1),
	plain("SET", set, 48, 16), plain("GET", get, 48, 16), plain("INCR", incr, 48, 16),
	atOnePeer(plain("SET", set, 48, 16)), atOnePeer(plain("GET", get, 48, 16)), atOnePeer(plain("INCR", incr, 48, 16)),
	plain("SET", set, 1, 1000), plain("GET", get, 1, 1000),
	{name: "PUBLISH to 3 subscribers, 64 callers", callers: 64, each: 1, call: publish, prepare: listen((*redis.Client).Subscribe, "news")},
	{name: "PUBLISH to 3 patterns, 64 callers", callers: 64, each: 1, call: publish, prepare: listen((*redis.Client).PSubscribe, "ne*")},
}

func plain(name string, command func(context.Context, redis.Cmdable) error, callers, depth int) work {
	w := work{name: fmt.Sprintf("%s, %d callers", name, callers), callers: callers, each: depth, plain: true, prepare: fill}
	w.call = func(ctx context.Context, db *redis.Client) error { return command(ctx, db) }
	if depth == 1 {
		return w
	}
	w.name = fmt.Sprintf("%s, %d pipelines of %d", name, callers, depth)
	w.call = func(ctx context.Context, db *redis.Client) error {
		pipe := db.Pipeline()
		for range depth {
			_ = command(ctx, pipe) // Exec has the outcome.
		}
		_, err := pipe.Exec(ctx)
		return err
	}
	return w
}

func atOnePeer(w work) work {
	w.name, w.onePeer = w.name+" at one peer", true
	return w
}

func fill(ctx context.Context, s *server) (func(int) error, error) {
	pipe := s.clients[0].Pipeline()
	if s.clients[0].Exists(ctx, "v0").Val() == 0 {
		for i := range keys {
			pipe.Set(ctx, "v"+strconv.Itoa(i), value, 0)
		}
	}
	_, err := pipe.Exec(ctx)
	return func(int) error { return nil }, err
}

func countsEachCall(ctx context.Context, s *server) (func(int) error, error) {
	return func(calls int) error {
		counted, err := s.clients[0].Get(ctx, "hot").Int()
		if err == nil && counted != calls {
			err = fmt.Errorf("%d calls succeeded, and the key counts %d", calls, counted)
		}
		return err
	}, nil
}

func publish(ctx context.Context, db *redis.Client) error {
	return db.Publish(ctx, "news", value).Err()
}

// listen has three subscribers, and its check waits until each has had every message.
func listen(subscribe func(*redis.Client, context.Context, ...string) *redis.PubSub, name string) func(context.Context, *server) (func(int) error, error) {
	const subscribers = 3
	return func(ctx context.Context, s *server) (func(int) error, error) {
		ctx, cancel := context.WithTimeout(ctx, 2**duration+10*time.Second)
		var heard atomic.Int64
		for i := range subscribers {
			subscription := subscribe(s.clients[i%len(s.clients)], ctx, name)
			context.AfterFunc(ctx, func() { subscription.Close() })
			if _, err := subscription.Receive(ctx); err != nil {
				cancel()
				return nil, err
			}
			go func() {
				for _, err := subscription.Receive(ctx); err == nil; _, err = subscription.Receive(ctx) {
					heard.Add(1)
				}
			}()
		}
		return func(calls int) error {
			defer cancel()
			for heard.Load() != int64(subscribers*calls) {
				if !wait.For(ctx, time.Millisecond) {
					return fmt.Errorf("%d of %d messages have come", heard.Load(), subscribers*calls)
				}
			}
			return nil
		}, nil
	}
}
