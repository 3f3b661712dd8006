package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

func add(c *cli.Context, cl *client.Client) error {
	op, err := opOf(c, kv.Add)
	if err != nil {
		return err
	}
	op.Delta, op.TTL = 1, spanOf(c, "ttl")
	if c.NArg() == 2 {
		amount := strings.TrimSpace(c.Args().Get(1))
		if op.Delta, err = strconv.ParseInt(amount, 10, 64); err != nil {
			return usageError{wholeNumberError(amount, "a whole number", err)}
		}
	}
	r, err := cl.Do(c.Context, op)
	if err != nil {
		return aboutKey(op, r.Version, err)
	}
	return report(c, rpc.SumOf(r), func(w io.Writer) { fmt.Fprintln(w, r.Number) })
}

func touch(c *cli.Context, cl *client.Client) error {
	op, err := opOf(c, kv.Touch)
	if err != nil {
		return err
	}
	switch ttl := strings.TrimSpace(c.String("ttl")); {
	case ttl == "":
		return usageErrorf(`give the key's new time to live, as "--ttl 30s", or "--ttl none" to keep it for ever`)
	case !strings.EqualFold(ttl, rpc.NoTTL):
		if op.TTL, err = rpc.ParseDuration(ttl); err != nil {
			return usageErrorf("--ttl: %v", err)
		}
	}
	r, err := cl.Do(c.Context, op)
	if err != nil {
		return aboutKey(op, r.Version, err)
	}
	return report(c, rpc.Record{Version: r.Version}, func(w io.Writer) { fmt.Fprintln(w, r.Version) })
}
