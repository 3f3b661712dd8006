package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"

	"github.com/kringle/kringle/internal/rpc"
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
	args := []string{words[op.Kind], op.Key}
	switch {
	case op.Stale:
		args = append(args, "--stale")
	case op.TTL > 0:
		args = append(args, "--ttl", op.TTL.String())
	case op.If == kv.IfVersion:
		args = append(args, "--if-version", fmt.Sprint(uint64(op.Version)))
	}
	return c.run(ctx, op.Value, nil, args...)
}

func (c commandDoor) transact(ctx context.Context, ops []kv.Op) error {
	return c.run(ctx, txnJSON(ops), nil, "txn")
}

func (c commandDoor) list(ctx context.Context, r kv.Range) (n int, err error) {
	err = c.run(ctx, nil, lineCounter(func() { n++ }), "list", r.Prefix, "--limit", strconv.Itoa(r.Limit), "--values="+strconv.FormatBool(r.Values))
	return n, err
}

func (c commandDoor) removePrefix(ctx context.Context, prefix string) (int, error) {
	removal, err := decoded[kv.Removal](func(out io.Writer) error { return c.run(ctx, nil, out, "remove", "--prefix", prefix, "--json") })
	return int(removal.Keys), err
}

func (c commandDoor) lock(ctx context.Context, name string) error {
	return c.run(ctx, nil, nil, "lock", name, "--", "true")
}

func (c commandDoor) waiters(ctx context.Context, lock string) (int, error) {
	state, err := decoded[rpc.LockState](func(out io.Writer) error { return c.run(ctx, nil, out, "locks", "show", lock, "--json") })
	return len(state.Waiters), err
}

func (c commandDoor) renew(ctx context.Context, lease string) error {
	return c.run(ctx, nil, nil, "lease", "renew", lease)
}

func (c commandDoor) revoke(ctx context.Context, lease string) error {
	return c.run(ctx, nil, nil, "lease", "revoke", lease)
}

func (c commandDoor) watch(ctx context.Context, key string, initial bool, heard func()) error {
	on := strconv.FormatBool(initial)
	return c.run(ctx, nil, lineCounter(heard), "watch", key, "--prefix="+on, "--initial="+on)
}

func (c commandDoor) publish(ctx context.Context, channel string, data []byte) error {
	return c.run(ctx, data, nil, "publish", channel)
}

func (c commandDoor) subscribe(ctx context.Context, channel string, heard func()) error {
	return c.run(ctx, nil, lineCounter(heard), "subscribe", channel)
}
