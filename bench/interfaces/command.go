package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/kringle/kringle/kv"
)

// commandDoor starts the peer program for each call. Values go through pipes.
type commandDoor struct{ program, dir string }

func (c commandDoor) run(ctx context.Context, in []byte, out io.Writer, args ...string) error {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, c.program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "PEER_DATA="+c.dir), out, &complaint
	if in != nil {
		cmd.Stdin = bytes.NewReader(in)
	}
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%w: %s", err, complaint.String())
	}
	return nil
}

func (c commandDoor) Put(ctx context.Context, _ int, key string, value []byte) error {
	return c.do(ctx, kv.Op{Kind: kv.Put, Key: key, Value: value})
}

func (c commandDoor) Get(ctx context.Context, _ int, key string) (int64, error) {
	var n byteCounter
	err := c.run(ctx, nil, &n, "get", key)
	return int64(n), err
}

type byteCounter int64

func (n *byteCounter) Write(p []byte) (int, error) {
	*n += byteCounter(len(p))
	return len(p), nil
}

func (c commandDoor) do(ctx context.Context, op kv.Op) error {
	args := []string{map[kv.Kind]string{kv.Get: "get", kv.Stat: "stat", kv.Put: "put", kv.Remove: "remove"}[op.Kind], op.Key}
	switch {
	case args[0] == "":
		return errors.ErrUnsupported
	case op.Stale:
		args = append(args, "--stale")
	case op.TTL > 0:
		args = append(args, "--ttl", op.TTL.String())
	case op.If == kv.IfVersion:
		args = append(args, "--if-version", fmt.Sprint(uint64(op.Version)))
	}
	return c.run(ctx, op.Value, nil, args...)
}

func (c commandDoor) list(ctx context.Context, prefix string) (n int, err error) {
	err = c.run(ctx, nil, lineCounter(func() { n++ }), "list", prefix)
	return n, err
}

func (c commandDoor) lock(ctx context.Context, name string) error {
	return c.run(ctx, nil, nil, "lock", name, "--", "true")
}

func (c commandDoor) watch(ctx context.Context, key string, changed func()) error {
	return c.run(ctx, nil, lineCounter(changed), "watch", key)
}
