package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

func listCommand() *cli.Command {
	return &cli.Command{
		Name: "list", Aliases: []string{"ls"}, ArgsUsage: "[PREFIX]", Category: groupKeys, Action: connected(list),
		Usage: "print keys, one a line, sorted by name",
		Flags: clientFlags(
			&cli.StringFlag{Name: "from", Usage: "start at `KEY`"},
			&cli.StringFlag{Name: "after", Usage: "start after `KEY`, such as the last of the page before"},
			&cli.StringFlag{Name: "before", Usage: "stop before `KEY`"},
			&cli.IntFlag{Name: "limit", Usage: "print at most `N` keys", DefaultText: "all"},
			boolFlag("values", "put a tab and its value after each key"),
			boolFlag("long", "put each key's version, size and time to live before it"),
			boolFlag("null", "end each key and value with a zero byte and never quote it, for xargs -0")),
	}
}

func list(c *cli.Context, cl *client.Client) error {
	r := kv.Range{
		Prefix: c.Args().First(), From: c.String("from"), After: c.String("after"), Before: c.String("before"),
		Limit: c.Int("limit"), Values: c.Bool("values"),
	}
	if r.Limit < 0 {
		return usageErrorf("--limit is %d; give a number of keys, or 0 for all", r.Limit)
	}
	form := func(i kv.Item) rpc.Record { return rpc.RecordOf(i.Entry) }
	if r.Values {
		form = rpc.RecordWithValue
	}
	null, long := c.Bool("null"), c.Bool("long")
	return reportEach(c, cl.Range(c.Context, r), form, func(w io.Writer, i kv.Item) error {
		if null {
			return writeNullItem(w, i, r.Values)
		}
		if long {
			fmt.Fprintf(w, "%12d %11d %10s  ", i.Version, i.Size, describeTTL(i.TTL))
		}
		line := printable(i.Key)
		if r.Values {
			line += "\t" + describeValue(i.Value, i.Size)
		}
		_, err := fmt.Fprintln(w, line)
		return err
	})
}

func writeNullItem(w io.Writer, i kv.Item, values bool) (err error) {
	switch {
	case !values:
		_, err = fmt.Fprintf(w, "%s\x00", i.Key)
	case int64(len(i.Value)) != i.Size:
		err = fmt.Errorf(`%w: the value of %s is over 1 MiB; read it with "peer get"`, kv.ErrTooLarge, printable(i.Key))
	default:
		_, err = fmt.Fprintf(w, "%s\x00%s\x00", i.Key, i.Value)
	}
	return err
}

func describeTTL(ttl time.Duration) string {
	if ttl <= 0 {
		return "-"
	}
	return ttl.Round(time.Second).String()
}

func removePrefix(c *cli.Context, cl *client.Client) error {
	prefix := c.Args().First()
	switch {
	case c.IsSet("if-version"):
		return usageErrorf(`--if-version is for one key; to remove several on a condition, use "peer txn"`)
	case c.Bool("all") && prefix != "":
		return usageErrorf("--all removes every key, so it takes no KEY; for those that start with KEY, give --prefix alone")
	case !c.Bool("all") && prefix == "":
		return usageErrorf("the prefix is empty; give one, or --all to remove every key")
	}
	removal, err := cl.RemovePrefix(c.Context, prefix, kv.RemoveOptions{All: c.Bool("all"), Atomic: c.Bool("atomic")})
	if errors.Is(err, kv.ErrTooLarge) && c.Bool("atomic") {
		return fmt.Errorf("%w; without --atomic they go one by one", err)
	}
	if err != nil {
		return err
	}
	return report(c, removal, func(w io.Writer) {
		how := ""
		if !removal.Atomic && removal.Keys > 0 {
			how = ", one by one"
		}
		fmt.Fprintf(w, "Removed %s%s.\n", counted(removal.Keys, "key"), how)
	})
}
