//go:build linux

package main

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/kringle/kringle/bench/kvload"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/testnet"
)

// kringleCluster is "peer up" with its defaults. Its peers count from 1.
type kringleCluster struct {
	bench *bench
	ring  *testnet.Processes
	redis []*redis.Client
}

func (b *bench) startKringle(ctx context.Context, dir string) (cluster, error) {
	if err := b.build(ctx, &b.peer, "peer", "../..", "./cmd/peer"); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	config := testnet.ProcessConfig{Binary: b.peer, Dir: dir, Peers: members, ReplaceAfter: 30 * time.Second}
	if b.redis {
		config.Flags = func(int) []string { return []string{"--redis", "127.0.0.1:0"} }
	}
	r, err := testnet.StartProcesses(ctx, config)
	return &kringleCluster{bench: b, ring: r}, err
}

func (c *kringleCluster) doors(ctx context.Context) ([]door, error) {
	peers := 1
	if c.bench.spread {
		peers = members
	}
	var clients kvload.Stores
	var pooled, pipelined redisTarget
	for n := 1; n <= peers; n++ {
		s, err := c.ring.Client(n).Status(ctx)
		if err != nil {
			return nil, err
		}
		clients.Peers = append(clients.Peers, c.ring.Client(n))
		if c.bench.redis {
			options := &redis.Options{Addr: s.Services["redis"], Password: c.ring.Token, PoolSize: callers, MaxRetries: -1}
			client := redis.NewClient(options)
			c.redis = append(c.redis, client)
			pipeliner, err := client.AutoPipeline()
			if err != nil {
				return nil, err
			}
			pooled, pipelined = append(pooled, client), append(pipelined, pipeliner)
		}
	}
	doors := []door{{"Kringle, Go client", false, clients}}
	if c.bench.redis {
		doors = append(doors, door{"Kringle, Redis, a connection each", false, pooled}, door{"Kringle, Redis, one connection", false, pipelined})
	}
	return doors, nil
}

func (c *kringleCluster) leader(ctx context.Context) (leader int, err error) {
	most := 0
	for member := range members {
		s, err := c.ring.Client(member + 1).Status(ctx)
		if err != nil {
			return 0, err
		}
		if s.Counts.Leading > most {
			leader, most = member, s.Counts.Leading
		}
	}
	return leader, nil
}

// failovers counts suspicions as well as elections, on every peer.
func (c *kringleCluster) failovers(ctx context.Context, during func() error) (int, error) {
	ctx, stop := context.WithCancel(ctx)
	var count atomic.Int64
	var watchers sync.WaitGroup
	failures := make(chan error, members)
	for n := 1; n <= members; n++ {
		watchers.Go(func() {
			for e, err := range c.ring.Client(n).Events(ctx, false) {
				if err != nil && ctx.Err() == nil {
					failures <- err
				}
				if e.Kind == ring.EventArcElected || e.Kind == ring.EventSuspected {
					count.Add(1)
				}
			}
		})
	}
	err := during()
	stop()
	if watchers.Wait(); len(failures) > 0 {
		err = <-failures
	}
	return int(count.Load()), err
}

func (c *kringleCluster) through(member int) kvload.Target {
	return kvload.Stores{Peers: []kv.Store{c.ring.Client(member + 1)}}
}

func (c *kringleCluster) pid(member int) int { return c.ring.Pid(member + 1) }

func (c *kringleCluster) kill(member int) error { return c.ring.Kill(member + 1) }

func (c *kringleCluster) freeze(member int) error { return c.ring.Freeze(member + 1) }

func (c *kringleCluster) restore(ctx context.Context, member int) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := c.ring.Start(ctx, member+1); err != nil {
		return err
	}
	return c.ring.Settle(ctx)
}

func (c *kringleCluster) close() {
	for _, client := range c.redis {
		_ = client.Close()
	}
	c.ring.Close()
}

// redisTarget is stock go-redis. Its plain client gives each caller a connection.
// Its AutoPipeline has callers share one, as etcd's client does.
type redisTarget []redis.StringCmdable

func (t redisTarget) Put(ctx context.Context, caller int, key string, value []byte) error {
	return t[caller%len(t)].Set(ctx, key, value, 0).Err()
}

func (t redisTarget) Get(ctx context.Context, caller int, key string) (int64, error) {
	value, err := t[caller%len(t)].Get(ctx, key).Result()
	return int64(len(value)), err
}
