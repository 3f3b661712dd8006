package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/internal/job"
	"github.com/kringle/kringle/kv"
)

func lockCommand() *cli.Command {
	return &cli.Command{
		Name: "lock", ArgsUsage: "NAME -- COMMAND...", Category: groupKeys, Action: connected(lock),
		Usage: "run a command while holding a lock, so that it runs on one machine at a time",
		Description: "Those who wait get the lock in their order of arrival. The command gets a fencing token, which only\n" +
			"grows, in $PEER_FENCING_TOKEN. If the lease is lost, the command and its children are stopped, and\n" +
			"the exit code is 6. Otherwise it is the command's.",
		Flags: clientFlags(
			spanFlag("lease", "others get the lock `D` after its holder has died", kv.DefaultLease),
			spanFlag("timeout", "give up after waiting for `D`", 0),
			&cli.StringFlag{Name: "note", Usage: "show `TEXT`, such as an address, to those who read the lock"},
			boolFlag("no-wait", "exit with code 4 if another holds the lock")),
	}
}

func lock(c *cli.Context, cl *client.Client) error {
	name, words, lease := c.Args().First(), c.Args().Tail(), spanOf(c, "lease")
	if lease < kv.MinLease {
		return usageErrorf("--lease is %v; give at least %v", lease, kv.MinLease)
	}
	cmd, err := jobCommand(c, words)
	if err != nil {
		return err
	}
	held, err := takeLock(c, cl, name, lease)
	if err != nil {
		return err
	}
	cmd.Env = append(cmd.Environ(), fmt.Sprint("PEER_FENCING_TOKEN=", held.Token()), "PEER_LOCK="+name, "PEER_LOCK_HOLDER="+held.Holder())
	// A lock counts as lost a quarter of its lease early. The command gets half of
	// that to stop in. After a signal it may take its time, as the lock is kept.
	code, err := job.Run(c.Context, held.Context(), cmd, lease/8)

	switch unlockErr := held.Unlock(); {
	case errors.Is(unlockErr, kv.ErrLeaseLost) && err != nil:
		return fmt.Errorf("%w: %s, and %w", kv.ErrUnknown, unlockErr.Error(), err)
	case errors.Is(unlockErr, kv.ErrLeaseLost):
		return fmt.Errorf("%w: the command was stopped, as %s", kv.ErrUnknown, unlockErr.Error())
	case unlockErr != nil:
		notef(c, "The lock will be free within %v. Releasing it failed: %s", lease, harmless(unlockErr.Error()))
	}
	return jobResult(code, err)
}

// jobCommand fails at once if there is no such program, and not after a long wait.
func jobCommand(c *cli.Context, words []string) (*exec.Cmd, error) {
	if _, err := exec.LookPath(words[0]); err != nil {
		return nil, err
	}
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.App.Reader, c.App.Writer, c.App.ErrWriter
	return cmd, nil
}

func jobResult(code int, err error) error {
	if err == nil && code != 0 {
		return exitStatus(code)
	}
	return err
}

func takeLock(c *cli.Context, cl *client.Client, name string, lease time.Duration) (kv.Lock, error) {
	ctx := c.Context
	if timeout := spanOf(c, "timeout"); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	// A wrong --data should be an error, not an outage to wait out.
	if err := cl.Call(ctx, http.MethodGet, "/healthz", nil, nil); err != nil {
		return nil, err
	}
	return cl.Lock(ctx, name, kv.LockOptions{
		Lease: lease, Note: c.String("note"), NoWait: c.Bool("no-wait"),
		Waiting: func(reason error) { notef(c, "Waiting (%s)", harmless(reason.Error())) },
	})
}
