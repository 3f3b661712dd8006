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

func leaseCommand() *cli.Command {
	return &cli.Command{
		Name: "lease", Category: groupKeys,
		Usage: "manage leases, whose keys all go when they end",
		Description: "\"peer put KEY VALUE --lease NAME\" gives a key to a lease.\n" +
			"\"peer hold\" grants and renews one for as long as a command runs.",
		Subcommands: []*cli.Command{{
			Name: "grant", ArgsUsage: "NAME", Usage: "start a lease, or renew one with a new length",
			Flags: clientFlags(spanFlag("ttl", "it ends `D` after its last renewal", kv.DefaultLease)),
			Action: changeLease(func(c *cli.Context, leases kv.Leaser, name string) error {
				return leases.GrantLease(c.Context, name, spanOf(c, "ttl"))
			}),
		}, {
			Name: "renew", ArgsUsage: "NAME", Usage: "give a lease its whole length again; exit with 4 if it has ended", Flags: clientFlags(),
			Action: changeLease(func(c *cli.Context, leases kv.Leaser, name string) error { return leases.RenewLease(c.Context, name) }),
		}, {
			Name: "revoke", ArgsUsage: "NAME", Usage: "end a lease, and remove its keys", Flags: clientFlags(),
			Action: changeLease(func(c *cli.Context, leases kv.Leaser, name string) error { return leases.RevokeLease(c.Context, name) }),
		}, {
			Name: "show", ArgsUsage: "NAME", Usage: "show a lease's length, and the time that it has left",
			Flags: clientFlags(), Action: connected(showLease),
		}, {
			Name: "list", Aliases: []string{"ls"}, ArgsUsage: "[PREFIX]", Usage: "print each lease's name, length and time left",
			Flags: clientFlags(), Action: connected(listLeases),
		}, {
			Name: "keys", ArgsUsage: "NAME", Usage: "print the keys of a lease",
			Flags: clientFlags(), Action: connected(listLeaseKeys),
		}},
	}
}

// nameArg returns the command's first argument, if it can name a lock or a lease.
func nameArg(c *cli.Context) (string, error) {
	name := c.Args().First()
	if name == "" || len(name) > kv.MaxKey {
		return "", usageErrorf("a name has 1 to %d bytes, and this one has %d", kv.MaxKey, len(name))
	}
	return name, nil
}

func changeLease(change func(c *cli.Context, leases kv.Leaser, name string) error) cli.ActionFunc {
	return connected(func(c *cli.Context, cl *client.Client) error {
		name, err := nameArg(c)
		if err != nil {
			return err
		}
		if err := change(c, cl.Leases(), name); err != nil {
			return asUsage(err)
		}
		return report(c, struct{}{}, func(io.Writer) {})
	})
}

func showLease(c *cli.Context, cl *client.Client) error {
	name, err := nameArg(c)
	if err != nil {
		return err
	}
	state, err := cl.Leases().ReadLease(c.Context, name)
	if err != nil {
		return err
	}
	return report(c, rpc.LeaseStateOf(state), func(w io.Writer) {
		fmt.Fprintf(w, "length\t%v\nttl\t%v\n", state.Length, state.TTL.Round(time.Millisecond))
	})
}

func listLeases(c *cli.Context, cl *client.Client) error {
	return reportEach(c, cl.Leases().ListLeases(c.Context, c.Args().First()), rpc.LeaseStateOf, func(w io.Writer, s kv.LeaseState) error {
		_, err := fmt.Fprintf(w, "%s\t%v\t%s\n", printable(s.Name), s.Length, describeTTL(s.TTL))
		return err
	})
}

func listLeaseKeys(c *cli.Context, cl *client.Client) error {
	name, err := nameArg(c)
	if err != nil {
		return err
	}
	return reportEach(c, cl.Leases().LeaseKeys(c.Context, name), rpc.RecordOfKey, func(w io.Writer, key string) error {
		_, err := fmt.Fprintln(w, printable(key))
		return err
	})
}
