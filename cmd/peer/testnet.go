package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
	"github.com/kringle/kringle/testnet/scratch"
)

func testnetCommand() *cli.Command {
	return &cli.Command{
		Name: "testnet", Category: groupRing, Action: runTestnet, Subcommands: controlCommands(),
		Usage: "run a ring on this machine, to try things on",
		Description: "Each peer is a process on loopback. A lost one is replaced after 3 s.\n" +
			"A testnet is scratch: when it stops, only its logs stay.",
		Flags: []cli.Flag{
			&cli.IntFlag{Name: "peers", Aliases: []string{"n"}, Value: 5, Usage: "start `N` peers"},
			&cli.IntFlag{Name: "replicas", Value: 3, Usage: "keep `N` copies of each key"},
			&cli.IntFlag{Name: "leaf-set", Value: 32, Usage: "keep `N` peers in each leaf set; with 4, routes take several hops"},
			jsonFlag(),
		},
	}
}

func testnetDir(c *cli.Context) (string, error) {
	dir, err := dataDir(c)
	if c.String("data") == "" {
		dir = filepath.Join(filepath.Dir(dir), "testnet")
	}
	return dir, err
}

func runTestnet(c *cli.Context) error {
	if n := c.Int("peers"); n < 1 || n > scratch.MaxPeers {
		return usageErrorf(`a testnet has 1 to %d peers; "peer bench hops" simulates more`, scratch.MaxPeers)
	}
	if c.Int("replicas") < 1 || c.Int("leaf-set") < 2 {
		return usageErrorf("a testnet needs at least 1 replica, and a leaf set of at least 2")
	}
	dir, err := testnetDir(c)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	notef(c, "Starting %s on loopback, in %s...", counted(c.Int("peers"), "peer"), dir)
	net, err := scratch.Start(c.Context, testnet.ProcessConfig{
		Binary: self, Dir: dir, Peers: c.Int("peers"), Replicas: c.Int("replicas"), LeafSet: c.Int("leaf-set"), Flags: testnetFlags,
	})
	if err != nil {
		return unlessInterrupted(c, err)
	}
	defer net.Close()
	if err := tour(c, net); err != nil {
		return unlessInterrupted(c, err)
	}
	net.Watch(c.Context, func(exit error) { notef(c, "%s", harmless(exit.Error())) })
	return nil
}

func controlCommands() (cmds []*cli.Command) {
	for _, a := range scratch.Actions {
		cmds = append(cmds, &cli.Command{
			Name: a.Name, ArgsUsage: "N", Usage: a.Usage, Flags: []cli.Flag{jsonFlag()},
			Action: func(c *cli.Context) error { return control(c, a) },
		})
	}
	return cmds
}

func control(c *cli.Context, a scratch.Action) error {
	n, err := strconv.Atoi(c.Args().First())
	if err != nil {
		return usageErrorf("N is a peer's number, counted from 1, not %q", c.Args().First())
	}
	dir, err := testnetDir(c)
	if err != nil {
		return err
	}
	done, err := a.Ask(c.Context, dir, n)
	if errors.Is(err, kv.ErrInvalid) {
		return usageError{err}
	}
	if err != nil {
		return err
	}
	return report(c, done, func(w io.Writer) { fmt.Fprintf(w, "Peer %d is %s.\n", done.Peer, done.State) })
}

func testnetFlags(n int) []string {
	flags := []string{"--log-level", "info", "--name", fmt.Sprint("peer", n)}
	for _, s := range services() {
		flags = append(flags, s.TestnetFlags...)
	}
	return flags
}
