package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/testnet"
)

// caller has one connection to the first peer.
type caller interface {
	put(ctx context.Context, key string, value []byte) error
	get(ctx context.Context, key string) (size int, err error)
	close()
}

func connect(ctx context.Context, ring *testnet.Processes, port string) (caller, error) {
	status, err := ring.Client(1).Status(ctx)
	if err != nil {
		return nil, err
	}
	switch port {
	case "HTTP":
		return httpCaller{&http.Client{Transport: new(http.Transport)}, "http://" + status.API + "/v1/keys/", ring.Token}, nil
	case "Redis":
		options := &redis.Options{Addr: status.Services["redis"], Password: ring.Token, PoolSize: 1, MaxRetries: -1, ReadTimeout: time.Minute}
		return redisCaller{redis.NewClient(options)}, nil
	case "client":
		// With TLS, as from another machine.
		c, err := client.New(status.API, ring.Token)
		return goCaller{c}, err
	}
	return nil, fmt.Errorf("there is no interface %q: see -help", port)
}

type httpCaller struct {
	client     *http.Client
	url, token string
}

func (h httpCaller) call(ctx context.Context, method, key string, body []byte) (int, error) {
	request, err := http.NewRequestWithContext(ctx, method, h.url+key, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+h.token)
	response, err := h.client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		return 0, fmt.Errorf("%s: %s", response.Status, text)
	}
	size, err := io.Copy(io.Discard, response.Body)
	return int(size), err
}

func (h httpCaller) put(ctx context.Context, key string, value []byte) error {
	_, err := h.call(ctx, http.MethodPut, key, value)
	return err
}

func (h httpCaller) get(ctx context.Context, key string) (int, error) {
	return h.call(ctx, http.MethodGet, key, nil)
}

func (h httpCaller) close() { h.client.CloseIdleConnections() }

type redisCaller struct{ *redis.Client }

func (r redisCaller) put(ctx context.Context, key string, value []byte) error {
	return r.Set(ctx, key, value, 0).Err()
}

func (r redisCaller) get(ctx context.Context, key string) (int, error) {
	value, err := r.Get(ctx, key).Result()
	return len(value), err
}

func (r redisCaller) close() { _ = r.Close() }

type goCaller struct{ *client.Client }

func (c goCaller) put(ctx context.Context, key string, value []byte) error {
	_, err := c.Put(ctx, key, value)
	return err
}

func (c goCaller) get(ctx context.Context, key string) (int, error) {
	value, err := c.Get(ctx, key)
	return len(value), err
}

func (c goCaller) close() { _ = c.Close() }
