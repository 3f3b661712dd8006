package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

func listCommands() []*cli.Command {
	return []*cli.Command{{
		Name: "list", Aliases: []string{"ls"}, ArgsUsage: "[PREFIX]", Category: groupKeys, Action: connected(list),
		Usage: "print keys, one a line, in no useful order",
		Flags: clientFlags(
			boolFlag("long", "put each key's version, size and time to live before it"),
			boolFlag("null", "end each key with a zero byte and never quote it, for xargs -0")),
	}, {
		Name: "watch", ArgsUsage: "[KEY]", Category: groupKeys, Action: connected(watch),
		Usage: "print the changes to a key as they happen",
		Flags: clientFlags(boolFlag("prefix", "watch all keys that start with KEY")),
	}}
}

func list(c *cli.Context, cl *client.Client) error {
	w := bufio.NewWriter(c.App.Writer)
	lines := jsonLines(w)
	for e, err := range cl.List(c.Context, c.Args().First()) {
		switch {
		case err != nil:
		case c.Bool("json"):
			err = lines.Encode(rpc.RecordOf(e))
		case c.Bool("null"):
			_, err = w.WriteString(e.Key + "\x00")
		case c.Bool("long"):
			ttl := "-"
			if e.TTL > 0 {
				ttl = e.TTL.Round(time.Second).String()
			}
			_, err = fmt.Fprintf(w, "%12d %11d %10s  %s\n", e.Version, e.Size, ttl, printable(e.Key))
		default:
			_, err = w.WriteString(printable(e.Key) + "\n")
		}
		if err != nil {
			return errors.Join(fmt.Errorf("the list is incomplete: %w", err), w.Flush())
		}
	}
	return w.Flush()
}

func watch(c *cli.Context, cl *client.Client) error {
	key, err := keyArg(c)
	if err != nil && (key != c.Args().First() || !c.Bool("prefix")) {
		return err
	}
	for e, err := range cl.Watch(c.Context, key, c.Bool("prefix")) {
		if err == nil && e.Kind == kv.Watching {
			notef(c, "Watching; Ctrl-C stops.")
		} else if err == nil {
			err = report(c, rpc.ChangeOf(e), func(w io.Writer) { fmt.Fprintln(w, describeChange(e)) })
		}
		if err != nil {
			return unlessInterrupted(c, err)
		}
	}
	return nil
}

// unlessInterrupted is for commands whose usual end is Ctrl-C.
func unlessInterrupted(c *cli.Context, err error) error {
	if c.Err() != nil {
		return nil
	}
	return err
}

func describeChange(e kv.Event) string {
	key := printable(e.Key)
	if key == e.Key && strings.Contains(key, " ") {
		key = fmt.Sprintf("%q", key)
	}
	switch {
	case e.Kind == kv.Gap:
		return "gap (changes may have been missed; read the keys again)"
	case e.Kind != kv.Written:
		return fmt.Sprintf("%s %s %d", e.Kind, key, e.Version)
	case int64(len(e.Value)) != e.Size:
		return fmt.Sprintf("put %s %d (%s)", key, e.Version, humanize.IBytes(uint64(e.Size)))
	}
	return fmt.Sprintf("put %s %d %s", key, e.Version, printable(string(e.Value)))
}
