package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

func keyCommands() []*cli.Command {
	ifVersion := func() cli.Flag {
		return &cli.StringFlag{Name: "if-version", Usage: "only if the key has version `V`"}
	}
	stale := func() cli.Flag { return boolFlag("stale", "read any one replica, which may be behind") }
	return []*cli.Command{{
		Name: "put", ArgsUsage: "KEY [VALUE]", Category: groupKeys, Action: connected(put),
		Usage: "store a value from the argument, a file or standard input, and print its version",
		Flags: clientFlags(
			&cli.StringFlag{Name: "file", Aliases: []string{"f"}, TakesFile: true, Usage: "read the value from `F`"},
			spanFlag("ttl", "make the key expire after `D`, such as 30s or 7d", 0),
			&cli.StringFlag{Name: "lease", Usage: "make the key go when the lease `NAME` ends"},
			ifVersion(), boolFlag("if-absent", "only if the key does not exist")),
	}, {
		Name: "get", ArgsUsage: "KEY", Category: groupKeys, Action: connected(get),
		Usage: "write exactly the stored bytes",
		Flags: clientFlags(stale(),
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, TakesFile: true, Usage: "write the value to `F`, all or nothing"}),
	}, {
		Name: "stat", ArgsUsage: "KEY", Category: groupKeys, Action: connected(stat),
		Usage: "show a key's version, size and time to live", Flags: clientFlags(stale()),
	}, {
		Name: "remove", Aliases: []string{"rm"}, ArgsUsage: "[KEY]", Category: groupKeys, Action: connected(remove),
		Usage: "remove a key, or all that start with it; removing an absent key succeeds",
		Flags: clientFlags(ifVersion(),
			boolFlag("prefix", "remove all keys that start with KEY: up to 65,536 at one moment, and more one by one"),
			boolFlag("atomic", "with --prefix, remove nothing if they cannot all go at one moment"),
			boolFlag("all", "remove every key")),
	}, {
		Name: "add", ArgsUsage: "KEY [AMOUNT]", Category: groupKeys, Action: connected(add),
		Usage:       "add to a whole number, and print the sum",
		Description: "AMOUNT is 1 if it is left out, and may be negative. An absent key counts as 0.",
		Flags:       clientFlags(spanFlag("ttl", "if the key is new, make it expire after `D`", 0), ifVersion()),
	}, {
		Name: "touch", ArgsUsage: "KEY", Category: groupKeys, Action: connected(touch),
		Usage: "give a key a new time to live, and print its version",
		Flags: clientFlags(&cli.StringFlag{Name: "ttl", Usage: "make the key expire after `D`, or never with \"none\""}, ifVersion()),
	}}
}

// keyArg returns the command's first argument, if it can be a key.
func keyArg(c *cli.Context) (string, error) {
	key := c.Args().First()
	if key == "" || len(key) > kv.MaxKey {
		return "", usageErrorf("a key has 1 to %d bytes, and this one has %d", kv.MaxKey, len(key))
	}
	return key, nil
}

// opOf returns the operation that a command's key and flags ask for.
func opOf(c *cli.Context, kind kv.Kind) (op kv.Op, err error) {
	op = kv.Op{Kind: kind, Stale: c.Bool("stale")}
	switch version, ok := rpc.ParseVersion(c.String("if-version")); {
	case c.IsSet("if-version") && c.Bool("if-absent"):
		return op, usageErrorf("give --if-version or --if-absent, not both")
	case c.IsSet("if-version") && !ok:
		return op, usageErrorf(`%q is not a version; "peer stat KEY" shows the key's`, c.String("if-version"))
	case ok:
		op.If, op.Version = kv.IfVersion, version
	case c.Bool("if-absent"):
		op.If = kv.IfAbsent
	}
	op.Key, err = keyArg(c)
	return op, err
}

// aboutKey adds to the errors that concern the key itself what the user needs next.
func aboutKey(op kv.Op, found kv.Version, err error) error {
	switch {
	case errors.Is(err, kv.ErrNotFound):
		return fmt.Errorf("%w: %s", kv.ErrNotFound, printable(op.Key))
	case errors.Is(err, kv.ErrNotNumber):
		return fmt.Errorf(`%w: %s; "peer put" a number there first, or remove it`, kv.ErrNotNumber, printable(op.Key))
	case errors.Is(err, kv.ErrCondition) && op.Lease != "":
		return err // It says whether the lease or the key was the cause.
	case errors.Is(err, kv.ErrCondition) && found == 0:
		return fmt.Errorf("%w: %s does not exist", kv.ErrCondition, printable(op.Key))
	case errors.Is(err, kv.ErrCondition):
		return fmt.Errorf("%w: %s exists, with version %d", kv.ErrCondition, printable(op.Key), found)
	}
	return err
}

func put(c *cli.Context, cl *client.Client) error {
	op, err := opOf(c, kv.Put)
	if err != nil {
		return err
	}
	op.TTL, op.Lease = spanOf(c, "ttl"), c.String("lease")
	// A variable that is not set must not make a key last for ever.
	if c.IsSet("lease") && op.Lease == "" {
		return usageErrorf(`--lease is empty; give the name from "peer lease grant NAME"`)
	}
	var result kv.Result
	write := func(r io.Reader, size int64) (err error) {
		result, err = cl.Write(c.Context, op, r, size)
		return err
	}
	switch value := c.Args().Get(1); {
	case c.NArg() == 2 && c.IsSet("file"):
		return usageErrorf("give VALUE or --file, not both")
	case c.IsSet("file") && c.String("file") == "":
		return usageErrorf("--file is empty; name a file")
	case c.NArg() == 2:
		err = write(strings.NewReader(value), int64(len(value)))
	default:
		err = readFrom(c, c.String("file"), write)
	}
	if err != nil {
		return aboutKey(op, result.Version, err)
	}
	return report(c, rpc.Record{Version: result.Version}, func(w io.Writer) { fmt.Fprintln(w, result.Version) })
}

func get(c *cli.Context, cl *client.Client) error {
	op, err := opOf(c, kv.Get)
	if err != nil {
		return err
	}
	v, err := cl.Open(c.Context, op)
	if err != nil {
		return aboutKey(op, 0, err)
	}
	defer v.Close()
	record := rpc.RecordOf(kv.Entry{Key: op.Key, Version: v.Version, Size: v.Size, TTL: v.TTL})
	output := c.String("output")
	toFile := output != "" && output != "-"
	if c.Bool("json") && !toFile {
		if v.Size > kv.MaxBuffered {
			return fmt.Errorf("%w: the value does not fit in JSON; add --output F", kv.ErrTooLarge)
		}
		value, err := io.ReadAll(v)
		if err != nil {
			return err
		}
		record.SetValue(value)
		return report(c, record, nil)
	}
	var end lineEnd
	err = writeTo(c, output, 0o666, v.Size, func(w io.Writer) error {
		_, err := io.CopyBuffer(io.MultiWriter(w, &end), v, make([]byte, min(v.Size+1, 256<<10)))
		return err
	})
	if end.open && !toFile && isTerminal(c.App.Writer) && isTerminal(c.App.ErrWriter) {
		// The prompt starts on a line of its own, and the output stays exact.
		notef(c, "")
	}
	if err != nil {
		return err
	}
	return report(c, record, func(io.Writer) {})
}

// lineEnd notes whether what was written ends in the middle of a line.
type lineEnd struct{ open bool }

func (l *lineEnd) Write(p []byte) (int, error) {
	l.open = !bytes.HasSuffix(p, []byte("\n"))
	return len(p), nil
}

func stat(c *cli.Context, cl *client.Client) error {
	op, err := opOf(c, kv.Stat)
	if err != nil {
		return err
	}
	r, err := cl.Do(c.Context, op)
	if err != nil {
		return aboutKey(op, 0, err)
	}
	record := struct {
		rpc.Record
		Leased bool `json:"leased,omitempty"`
	}{rpc.RecordOf(kv.Entry{Key: op.Key, Version: r.Version, Size: r.Size, TTL: r.TTL}), r.Leased}
	return report(c, record, func(w io.Writer) {
		fmt.Fprintf(w, "version\t%d\nsize\t%d\n", r.Version, r.Size)
		if r.TTL > 0 {
			fmt.Fprintf(w, "ttl\t%v\n", r.TTL.Round(time.Millisecond))
		}
		if r.Leased {
			fmt.Fprintln(w, "leased\tyes")
		}
	})
}

func remove(c *cli.Context, cl *client.Client) error {
	switch {
	case c.Bool("prefix") || c.Bool("all"):
		return removePrefix(c, cl)
	case c.NArg() == 0:
		return usageErrorf("KEY is missing")
	}
	op, err := opOf(c, kv.Remove)
	if err != nil {
		return err
	}
	r, err := cl.Do(c.Context, op)
	if err != nil {
		return aboutKey(op, r.Version, err)
	}
	return report(c, map[string]bool{"existed": r.Existed}, func(io.Writer) {})
}
