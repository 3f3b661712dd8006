package main

import (
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

func txnCommand() *cli.Command {
	return &cli.Command{
		Name: "txn", Category: groupKeys, Action: connected(runTxn),
		Usage: "get, put and remove any keys at one moment, if all compares hold",
		Description: "It reads JSON from standard input, and exits with 4 if a compare does not hold:\n\n" +
			`{"if":   [{"key": "a", "version": "7"}, {"key": "b", "value": "old"}, {"key": "c", "absent": true}],` + "\n" +
			` "then": [{"op": "get", "key": "a"}, {"op": "put", "key": "c", "value": "new", "ttl": "1h"}, {"op": "remove", "key": "b"}]}`,
		Flags: clientFlags(&cli.StringFlag{Name: "file", Aliases: []string{"f"}, TakesFile: true, Usage: "read the transaction from `F`"}),
	}
}

func runTxn(c *cli.Context, cl *client.Client) error {
	var txn kv.Txn
	err := readFrom(c, c.String("file"), func(r io.Reader, _ int64) (err error) {
		txn, err = rpc.ReadTxn(r)
		return err
	})
	if err != nil {
		return asUsage(err)
	}
	result, err := cl.Transact(c.Context, txn)
	if err != nil {
		return err
	}
	return report(c, rpc.TxnResultOf(txn, result), func(w io.Writer) {
		for i, r := range result.Results {
			switch op := txn.Then[i]; {
			case !rpc.Reads(op):
			case r.Version == 0:
				fmt.Fprintf(w, "%s\tabsent\n", printable(op.Key))
			case op.Kind == kv.Stat:
				fmt.Fprintf(w, "%s\t%d\n", printable(op.Key), r.Version)
			default:
				fmt.Fprintf(w, "%s\t%d\t%s\n", printable(op.Key), r.Version, printable(string(r.Value)))
			}
		}
	})
}
