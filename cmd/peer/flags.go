package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/urfave/cli/v2"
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

// clientFlags adds to a command's own flags those of every command that talks
// to a running peer.
func clientFlags(own ...cli.Flag) []cli.Flag {
	return append(own, jsonFlag(), &cli.StringFlag{
		Name: "endpoint", EnvVars: []string{"PEER_ENDPOINT"},
		Usage: "talk to the peer at `HOST:PORT`, with the token in $PEER_TOKEN",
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
	if c.IsSet("data") {
		return "", usageErrorf("--data or $PEER_DATA is empty; name a folder")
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
