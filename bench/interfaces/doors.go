package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/kringle/kringle/bench/kvload"
	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/internal/access"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

const peers = 3

// open starts a ring, and returns a door to its first peer.
func (b *bench) open(ctx context.Context, name, dir string) (d door, setup kv.Store, closeRing func(), err error) {
	if name == "embedded" {
		r, err := testnet.StartLocal(ctx, dir, peers, dht.Config{})
		if err != nil {
			return nil, nil, nil, err
		}
		n := r.Nodes()[0]
		return through(n), n, r.Close, nil
	}
	r, err := testnet.StartProcesses(ctx, testnet.ProcessConfig{
		Binary: b.peer, Dir: dir, Peers: peers, Flags: func(int) []string { return []string{"--redis", "127.0.0.1:0"} },
	})
	if err != nil {
		return nil, nil, nil, err
	}
	status, err := r.Client(1).Status(ctx)
	url, unread := os.ReadFile(filepath.Join(r.Dir(1), access.URLFile))
	err = errors.Join(err, unread)
	rdb := redis.NewClient(&redis.Options{Addr: status.Services["redis"], Password: r.Token, PoolSize: callers, MaxRetries: -1, ReadTimeout: time.Minute})
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}
	closeRing = func() {
		_ = rdb.Close()
		web.CloseIdleConnections()
		r.Close()
	}
	d = map[string]door{
		"CLI":    commandDoor{b.peer, r.Dir(1)},
		"HTTP":   httpDoor{web, strings.TrimSpace(string(url)), r.Token},
		"Redis":  redisDoor{rdb},
		"client": through(r.Client(1)),
	}[name]
	if d == nil {
		err = fmt.Errorf("there is no interface %q: see -help", name)
	}
	if err != nil {
		closeRing()
	}
	return d, r.Client(1), closeRing, err
}

// storeDoor is the Go client, or an embedded peer.
type storeDoor struct {
	kv.Store
	kvload.Stores
}

func through(s kv.Store) storeDoor { return storeDoor{s, kvload.Stores{Peers: []kv.Store{s}}} }

func (s storeDoor) do(ctx context.Context, op kv.Op) error {
	_, err := s.Do(ctx, op)
	return err
}

func (s storeDoor) list(ctx context.Context, prefix string) (n int, err error) {
	for _, err = range s.List(ctx, prefix) {
		n++
	}
	return n, err
}

func (s storeDoor) lock(ctx context.Context, name string) error {
	_, took := s.Lease(ctx, kv.LeaseOp{Step: kv.Take, Name: name, Holder: "bench", TTL: time.Minute})
	_, released := s.Lease(ctx, kv.LeaseOp{Step: kv.Release, Name: name, Holder: "bench"})
	return errors.Join(took, released)
}

func (s storeDoor) watch(ctx context.Context, key string, changed func()) (err error) {
	var e kv.Event
	for e, err = range s.Watch(ctx, key, false) {
		if e.Kind == kv.Written {
			changed()
		}
	}
	return err
}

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

func (r redisDoor) list(ctx context.Context, prefix string) (int, error) {
	keys, err := r.Keys(ctx, prefix+"*").Result()
	return len(keys), err
}

func (redisDoor) lock(context.Context, string) error { return errors.ErrUnsupported }

func (redisDoor) watch(context.Context, string, func()) error { return errors.ErrUnsupported }
