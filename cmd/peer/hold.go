package main

import (
	"context"
	"errors"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/internal/job"
	"github.com/kringle/kringle/internal/wait"
	"github.com/kringle/kringle/kv"
)

// putAgainAfter is the time between tries to bring back a key whose lease was lost.
const putAgainAfter = 250 * time.Millisecond

func holdCommand() *cli.Command {
	return &cli.Command{
		Name: "hold", ArgsUsage: "KEY VALUE -- COMMAND...", Category: groupKeys, Action: connected(hold),
		Usage: "keep a key for as long as a command runs, as a service announces its address",
		Description: "The key is put before the command starts, and removed when it ends. If an outage takes the key,\n" +
			"the command runs on, and the key is put again. The exit code is the command's.",
		Flags: clientFlags(spanFlag("ttl", "the key goes `D` after this process or its machine has died", kv.DefaultLease)),
	}
}

// heldKey is a key under a lease of its own.
type heldKey struct {
	client *client.Client
	put    kv.Op
	ttl    time.Duration
	lease  kv.Lease
}

func hold(c *cli.Context, cl *client.Client) error {
	args := c.Args().Slice()
	key := &heldKey{client: cl, put: kv.Op{Kind: kv.Put, Key: args[0], Value: []byte(args[1])}, ttl: spanOf(c, "ttl")}
	if key.ttl < kv.MinLease {
		return usageErrorf("--ttl is %v; give at least %v", key.ttl, kv.MinLease)
	}
	cmd, err := jobCommand(c, args[2:])
	if err != nil {
		return err
	}
	if err := key.store(c.Context); err != nil {
		return err
	}
	// After a signal the command may take its time, and keeps its key meanwhile.
	running, ended := context.WithCancel(context.WithoutCancel(c.Context))
	kept := make(chan struct{})
	go func() {
		defer close(kept)
		key.keep(running, c)
	}()
	code, err := job.Run(c.Context, running, cmd, key.ttl/8)
	ended()
	<-kept
	if err := key.lease.Revoke(); err != nil && !errors.Is(err, kv.ErrLeaseLost) {
		notef(c, "The key will be gone within %v. Removing it failed: %s", key.ttl, harmless(err.Error()))
	}
	return jobResult(code, err)
}

// store puts the key under a new lease. The last one has been lost, and ends by itself.
func (k *heldKey) store(ctx context.Context) error {
	lease, err := k.client.HoldLease(ctx, k.ttl)
	if err != nil {
		return err
	}
	k.put.Lease = lease.Name()
	if _, err := k.client.Do(ctx, k.put); err != nil {
		_ = lease.Revoke() // At worst it runs out.
		return err
	}
	k.lease = lease
	return nil
}

// keep puts the key again whenever its lease is lost, until ctx ends.
func (k *heldKey) keep(ctx context.Context, c *cli.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.lease.Context().Done():
		}
		notef(c, "The key may be gone, and will be put again (%s)", harmless(context.Cause(k.lease.Context()).Error()))
		for k.store(ctx) != nil {
			if !wait.For(ctx, putAgainAfter) {
				return
			}
		}
		notef(c, "The key is back.")
	}
}
