//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/kringle/kringle/bench/kvload"
)

// etcdCluster is etcd's own program with its defaults, and no TLS, which Kringle's
// peers always pay for. Its client is on the leader.
type etcdCluster struct {
	program   string
	args      [members][]string
	processes [members]*exec.Cmd
	clients   [members]*clientv3.Client
}

func (b *bench) startEtcd(ctx context.Context, dir string) (_ cluster, err error) {
	if err := b.build(ctx, &b.etcd, "etcd", ".", "go.etcd.io/etcd/server/v3"); err != nil {
		return nil, err
	}
	urls, err := freeURLs(2 * members)
	if err != nil {
		return nil, err
	}
	var peers []string
	for i := range members {
		peers = append(peers, fmt.Sprintf("%d=%s", i, urls[members+i]))
	}
	c := &etcdCluster{program: b.etcd}
	defer func() {
		if err != nil {
			c.close()
		}
	}()
	for i := range members {
		name := strconv.Itoa(i)
		c.args[i] = []string{"--name", name, "--data-dir", filepath.Join(dir, name), "--log-level", "error",
			"--listen-client-urls", urls[i], "--advertise-client-urls", urls[i],
			"--listen-peer-urls", urls[members+i], "--initial-advertise-peer-urls", urls[members+i],
			"--initial-cluster", strings.Join(peers, ",")}
		if err := c.launch(i); err != nil {
			return nil, err
		}
	}
	for i := range members {
		if err := c.connect(ctx, i, urls[i]); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func freeURLs(n int) (urls []string, err error) {
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		urls = append(urls, "http://"+l.Addr().String())
	}
	return urls, nil
}

func (c *etcdCluster) launch(i int) error {
	cmd := exec.Command(c.program, c.args[i]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	c.processes[i] = cmd
	return nil
}

// connect makes a new client each try, as an old one waits out gRPC's back-off.
func (c *etcdCluster) connect(ctx context.Context, i int, url string) error {
	return await(ctx, func(ctx context.Context) error {
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{url}, Logger: zap.NewNop()})
		if err != nil {
			return err
		}
		if old := c.clients[i]; old != nil {
			_ = old.Close()
		}
		c.clients[i] = client
		_, err = client.Put(ctx, "ready", "")
		return err
	})
}

func (c *etcdCluster) status(ctx context.Context, i int) (*clientv3.StatusResponse, error) {
	return c.clients[i].Status(ctx, c.clients[i].Endpoints()[0])
}

func (c *etcdCluster) leader(ctx context.Context) (leader int, err error) {
	err = await(ctx, func(ctx context.Context) error {
		for leader = range members {
			if s, err := c.status(ctx, leader); err != nil || s.Leader == s.Header.MemberId {
				return err
			}
		}
		return errors.New("no member leads")
	})
	return leader, err
}

func (c *etcdCluster) doors(ctx context.Context) ([]door, error) {
	leader, err := c.leader(ctx)
	return []door{{"etcd", true, c.through(leader)}}, err
}

func (c *etcdCluster) failovers(ctx context.Context, during func() error) (int, error) {
	before, err := c.status(ctx, 0)
	if err == nil {
		err = during()
	}
	if err != nil {
		return 0, err
	}
	after, err := c.status(ctx, 0)
	if err != nil {
		return 0, err
	}
	return int(after.RaftTerm - before.RaftTerm), nil
}

func (c *etcdCluster) through(i int) kvload.Target { return etcdTarget{c.clients[i]} }

func (c *etcdCluster) pid(i int) int { return c.processes[i].Process.Pid }

func (c *etcdCluster) kill(i int) error {
	err := c.processes[i].Process.Kill()
	_ = c.processes[i].Wait()
	c.processes[i] = nil
	return err
}

func (c *etcdCluster) freeze(i int) error { return c.processes[i].Process.Signal(syscall.SIGSTOP) }

func (c *etcdCluster) restore(ctx context.Context, i int) (err error) {
	if c.processes[i] == nil {
		err = c.launch(i)
	} else {
		err = c.processes[i].Process.Signal(syscall.SIGCONT)
	}
	if err != nil {
		return err
	}
	return c.connect(ctx, i, c.clients[i].Endpoints()[0])
}

func (c *etcdCluster) close() {
	for i := range members {
		if c.clients[i] != nil {
			_ = c.clients[i].Close()
		}
		if c.processes[i] != nil {
			_ = c.kill(i)
		}
	}
}

type etcdTarget struct{ client *clientv3.Client }

func (t etcdTarget) Put(ctx context.Context, _ int, key string, value []byte) error {
	_, err := t.client.Put(ctx, key, string(value))
	return err
}

func (t etcdTarget) Get(ctx context.Context, _ int, key string) (int64, error) {
	r, err := t.client.Get(ctx, key)
	if err != nil || len(r.Kvs) == 0 {
		return -1, err
	}
	return int64(len(r.Kvs[0].Value)), nil
}
