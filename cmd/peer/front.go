package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/internal/access"
	"github.com/kringle/kringle/server/dashboard"
	"github.com/kringle/kringle/server/metrics"
	"github.com/kringle/kringle/server/redis"
)

// redisGrace is how long a stopping peer waits for the Redis commands under way.
const redisGrace = 2 * time.Second

func redisService() service {
	return service{
		Name: "redis", Start: startRedis, Demo: showRedis,
		Flags:        []cli.Flag{&cli.StringFlag{Name: "redis", Usage: "serve Redis clients on `HOST:PORT`, with the token as password"}},
		Ports:        []string{"redis"},
		TestnetFlags: []string{"--redis", "127.0.0.1:0"},
	}
}

func monitoringService() service {
	return service{
		Name: "monitoring", Start: startMonitoring,
		Demo: func(d *demo) error {
			d.Show("ring page", dashboard.Link(d.URL, d.Token))
			return nil
		},
	}
}

func startRedis(c *cli.Context, p *running) error {
	address := c.String("redis")
	if address == "" {
		return nil
	}
	ln, err := p.ListenTLS("redis", address)
	if err != nil {
		return err
	}
	server := redis.Serve(ln, redis.Config{Store: p.Node, Token: p.Token, Tokens: p.tokens, Logger: p.Log})
	p.Metrics.Redis = server.Stats
	p.OnStop(func() {
		ctx, cancel := context.WithTimeout(context.Background(), redisGrace)
		defer cancel()
		server.Shutdown(ctx)
	})
	return nil
}

func showRedis(d *demo) error {
	status, err := d.Ring.Client(1).Status(d.Ctx)
	if err != nil {
		return err
	}
	_, port, err := net.SplitHostPort(status.Services["redis"])
	if err != nil {
		return err
	}
	token := shellWord(filepath.Join(d.Ring.Dir(1), access.TokenFile))
	d.Try(fmt.Sprintf("REDISCLI_AUTH=$(cat %s) redis-cli -p %s get %s", token, port, tourKey), "use a Redis client")
	return nil
}

func startMonitoring(_ *cli.Context, p *running) error {
	p.Metrics.Peer = p.Node
	p.API.Handle("GET /metrics", metrics.Handler(p.Metrics))
	p.API.HandlePublic("GET "+dashboard.Path, dashboard.Handler(dashboard.Attach(p.Node), p.Token))
	p.API.HandlePublic("GET /{$}", http.RedirectHandler(dashboard.Path, http.StatusFound))
	p.Show("ring page", dashboard.Link(p.URL, p.Token))
	return nil
}
