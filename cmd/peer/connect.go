package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/internal/access"
)

// connect returns a client of the peer that --endpoint or --data names.
func connect(c *cli.Context) (*client.Client, error) {
	endpoint := c.String("endpoint")
	// A folder on the command line outweighs an endpoint in the environment.
	if endpoint == "" || typed(c, "data") && !typed(c, "endpoint") {
		dir, err := peerToAsk(c)
		if err != nil {
			return nil, err
		}
		return client.Open(dir)
	}
	token := os.Getenv("PEER_TOKEN")
	if token == "" {
		return nil, usageErrorf(`--endpoint needs $PEER_TOKEN: a token from "peer token create", or the file "token" in that peer's folder`)
	}
	cl, err := client.New(endpoint, token)
	if err != nil {
		return nil, usageError{err}
	}
	return cl, nil
}

// peerToAsk is dataDir, except that a running testnet stands in for a user who
// has named no folder and has never run a peer.
func peerToAsk(c *cli.Context) (string, error) {
	dir, err := dataDir(c)
	if err != nil || c.String("data") != "" || exists(dir) {
		return dir, err
	}
	if testnet := filepath.Join(filepath.Dir(dir), "testnet"); exists(filepath.Join(testnet, access.URLFile)) {
		return testnet, nil
	}
	return dir, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// connected makes an action of a function that needs a client.
func connected(action func(c *cli.Context, cl *client.Client) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		cl, err := connect(c)
		if err != nil {
			return err
		}
		defer cl.Close()
		return action(c, cl)
	}
}
