package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/internal/rpc"
)

func dataFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "data", EnvVars: []string{"PEER_DATA"}, TakesFile: true,
		Usage: "the peer's folder `DIR`", DefaultText: "your state folder",
	}
}

func jsonFlag() cli.Flag { return boolFlag("json", "print JSON") }

func boolFlag(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}

// span is the value of a flag for a time above zero, which may be given in days.
type span time.Duration

func (s *span) Set(text string) error {
	d, err := rpc.ParseDuration(text)
	*s = span(d)
	return err
}

func (s *span) String() string {
	if *s == 0 {
		return ""
	}
	return time.Duration(*s).String()
}

func spanFlag(name, usage string, preset time.Duration) cli.Flag {
	return &cli.GenericFlag{Name: name, Usage: usage, Value: new(span(preset))}
}

func spanOf(c *cli.Context, name string) time.Duration {
	return time.Duration(*c.Generic(name).(*span))
}

// clientFlags adds to a command's own flags those of every command that talks
// to a running peer.
func clientFlags(own ...cli.Flag) []cli.Flag {
	return append(own, jsonFlag(), &cli.StringFlag{
		Name: "endpoint", EnvVars: []string{"PEER_ENDPOINT"},
		Usage: "talk to the peer at `HOST:PORT`, or to any of a list with commas, with the token in $PEER_TOKEN",
	})
}

// dataDir returns the folder of the peer to run or to talk to.
func dataDir(c *cli.Context) (string, error) {
	// The shell leaves the tilde alone in "--data=~/ring".
	dir := c.String("data")
	if rest, ok := strings.CutPrefix(dir, "~/"); ok {
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	}
	if dir != "" {
		return filepath.Abs(dir)
	}
	if typed(c, "data") {
		return "", usageErrorf("--data is empty; name a folder")
	}
	state, err := stateDir()
	return filepath.Join(state, "peer"), err
}

// stateDir is where Kringle keeps this user's peers unless told otherwise.
func stateDir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return filepath.Join(dir, "kringle"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; name a folder with --data", err)
	}
	switch runtime.GOOS {
	case "darwin":
		return filepath.Join(home, "Library", "Application Support", "kringle"), nil
	case "windows":
		return filepath.Join(cmp.Or(os.Getenv("LocalAppData"), home), "kringle"), nil
	}
	return filepath.Join(home, ".local", "state", "kringle"), nil
}
