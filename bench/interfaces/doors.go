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

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/internal/access"
	"github.com/kringle/kringle/testnet"
)

const peers = 3

// open starts a ring, and returns a door to its first peer.
func (b *bench) open(ctx context.Context, name, dir string) (d door, setup store, closeRing func(), err error) {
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
