package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/gofrs/flock"
	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/internal/access"
	"github.com/kringle/kringle/testnet"
)

const (
	// controlDir marks a testnet's folder, and leads to the process that runs it.
	controlDir = "testnet-control"
	// Each peer takes some 40 MiB. "peer bench hops" simulates larger rings.
	maxTestnet = 200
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
	if n := c.Int("peers"); n < 1 || n > maxTestnet {
		return usageErrorf(`a testnet has 1 to %d peers; "peer bench hops" simulates more`, maxTestnet)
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
	release, err := claimTestnet(dir)
	if err != nil {
		return err
	}
	defer release()

	notef(c, "Starting %s on loopback, in %s...", counted(c.Int("peers"), "peer"), dir)
	ctx, cancel := context.WithTimeout(c.Context, time.Minute+time.Duration(c.Int("peers"))*3*time.Second)
	defer cancel()
	exits := make(chan exit, maxTestnet)
	r, err := testnet.StartProcesses(ctx, testnet.ProcessConfig{
		Binary: self, Dir: dir, Peers: c.Int("peers"), Replicas: c.Int("replicas"), LeafSet: c.Int("leaf-set"),
		Flags: testnetFlags, Exited: func(n int, err error) { exits <- exit{n, err} },
	})
	if err != nil {
		return unlessInterrupted(c, err)
	}
	defer r.Close()
	control := &controller{dir: dir, ring: r}
	stop, err := control.serve()
	if err != nil {
		return err
	}
	defer stop()
	if err := tour(c, control); err != nil {
		return unlessInterrupted(c, err)
	}
	for {
		select {
		case <-c.Done():
			return nil
		case e := <-exits:
			if c.Err() == nil {
				notef(c, "%s", harmless(errors.Join(fmt.Errorf("peer %d has ended", e.peer), e.err, control.point()).Error()))
			}
		}
	}
}

// exit is a peer's process that ended by itself.
type exit struct {
	peer int
	err  error
}

func testnetFlags(int) []string {
	flags := []string{"--log-level", "info"}
	for _, s := range services() {
		flags = append(flags, s.TestnetFlags...)
	}
	return flags
}

// All that a testnet makes in its folder, besides controlDir.
var (
	testnetData = regexp.MustCompile(`^(\d+|` + access.URLFile + `|` + access.TokenFile + `)$`)
	testnetFile = regexp.MustCompile(testnetData.String() + `|^\d+\.log$`)
)

func matches(dir string, pattern *regexp.Regexp) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if pattern.MatchString(e.Name()) {
			names = append(names, e.Name())
		}
	}
	return names, err
}

func removeMatches(dir string, pattern *regexp.Regexp) error {
	names, err := matches(dir, pattern)
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
	}
	return err
}

// claimTestnet locks dir and clears it of an earlier testnet. It deletes nothing
// in a folder that never was a testnet's.
func claimTestnet(dir string) (release func(), err error) {
	old, err := matches(dir, testnetFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	control := filepath.Join(dir, controlDir)
	if len(old) > 0 && !exists(control) {
		return nil, fmt.Errorf("%s holds %q, which a testnet would replace; name an empty folder with --data", dir, old[0])
	}
	if err := os.MkdirAll(control, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(control, "lock"))
	if ok, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !ok {
		return nil, fmt.Errorf("a testnet is running in %s; stop it, or name another folder with --data", dir)
	}
	if err := removeMatches(dir, testnetFile); err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return func() {
		// The logs stay until the next testnet.
		_ = removeMatches(dir, testnetData)
		_ = os.Remove(filepath.Join(control, access.URLFile))
		_ = lock.Unlock()
	}, nil
}
