package main

import (
	"fmt"
	"io"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

// locksCommand is apart from "lock", whose first argument may be any name.
func locksCommand() *cli.Command {
	return &cli.Command{
		Name: "locks", Category: groupKeys,
		Usage: "see who holds locks and who waits, as in an election",
		Subcommands: []*cli.Command{{
			Name: "list", Aliases: []string{"ls"}, ArgsUsage: "[PREFIX]", Flags: clientFlags(), Action: connected(listLocks),
			Usage: "print each held lock's name, fencing token, holder, number of waiters and note",
		}, {
			Name: "show", ArgsUsage: "NAME", Action: connected(showLock),
			Usage: "show a lock's holder and its queue",
			Flags: clientFlags(boolFlag("note", "print only the holder's note; exit with 3 if the lock is free")),
		}, {
			Name: "watch", ArgsUsage: "NAME", Flags: clientFlags(), Action: connected(watchLock),
			Usage: "print a line like those of list, at once and whenever the lock changes",
		}, {
			Name: "note", ArgsUsage: "NAME TEXT", Action: connected(setNote),
			Usage: "change the holder's note, from inside the command of \"peer lock\"",
			Flags: clientFlags(&cli.StringFlag{Name: "holder", EnvVars: []string{"PEER_LOCK_HOLDER"}, Usage: "act as the holder `NAME`"}),
		}},
	}
}

func writeLockLine(w io.Writer, s kv.LockState) (err error) {
	if s.Holder == "" {
		_, err = fmt.Fprintf(w, "%s\tfree\n", printable(s.Name))
	} else {
		_, err = fmt.Fprintf(w, "%s\t%d\t%s\t%d waiting\t%s\n", printable(s.Name), s.Token, printable(s.Holder), len(s.Waiters), printable(s.Note))
	}
	return err
}

func listLocks(c *cli.Context, cl *client.Client) error {
	return reportEach(c, cl.Locks().ListLocks(c.Context, c.Args().First()), rpc.LockStateOf, writeLockLine)
}

func showLock(c *cli.Context, cl *client.Client) error {
	name, err := nameArg(c)
	if err != nil {
		return err
	}
	s, err := cl.Locks().ReadLock(c.Context, name)
	if err != nil {
		return err
	}
	if c.Bool("note") && s.Holder == "" {
		notef(c, "Nobody holds the lock %s.", printable(name))
		return exitStatus(exitNotFound)
	}
	return report(c, rpc.LockStateOf(s), func(w io.Writer) {
		switch {
		case c.Bool("note"):
			fmt.Fprintln(w, printable(s.Note))
		case s.Holder == "":
			fmt.Fprintln(w, "free")
		default:
			describeLock(w, s)
		}
	})
}

func describeLock(w io.Writer, s kv.LockState) {
	fmt.Fprintf(w, "holder\t%s\ntoken\t%d\nttl\t%v\n", printable(s.Holder), s.Token, s.TTL.Round(time.Millisecond))
	if s.Note != "" {
		fmt.Fprintf(w, "note\t%s\n", printable(s.Note))
	}
	for _, waiter := range s.Waiters {
		fmt.Fprintf(w, "waiter\t%s\t%s\n", printable(waiter.Holder), printable(waiter.Note))
	}
}

func watchLock(c *cli.Context, cl *client.Client) error {
	name, err := nameArg(c)
	if err != nil {
		return err
	}
	for s, err := range cl.Locks().WatchLock(c.Context, name) {
		switch {
		case err != nil:
		case c.Bool("json"):
			err = report(c, rpc.LockStateOf(s), nil)
		default:
			err = writeLockLine(c.App.Writer, s)
		}
		if err != nil {
			return unlessInterrupted(c, err)
		}
	}
	return nil
}

func setNote(c *cli.Context, cl *client.Client) error {
	name, err := nameArg(c)
	if err != nil {
		return err
	}
	if c.String("holder") == "" {
		return usageErrorf(`only a lock's holder has a note; run this inside "peer lock", or give --holder`)
	}
	token, err := cl.Lease(c.Context, kv.LeaseOp{Step: kv.SetNote, Name: name, Holder: c.String("holder"), Note: c.Args().Get(1)})
	if err != nil {
		return err
	}
	return report(c, rpc.Fence{Token: token}, func(io.Writer) {})
}
