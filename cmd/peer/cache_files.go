package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/server/api"
)

// eachFile goes on after an argument that fails, as one bad line should not spoil a list.
func eachFile(c *cli.Context, do func(api.Files) error) error {
	var failures []error
	for _, text := range c.Args().Slice() {
		files := api.Files{URL: text}
		if c.Bool("prefix") {
			files = api.Files{Prefix: text}
		}
		failures = append(failures, do(files))
		if c.Err() != nil {
			break
		}
	}
	return errors.Join(failures...)
}

func cacheFetch(c *cli.Context, cl *client.Client) error {
	return bringFiles(c, cl, "fetch", "Fetched")
}

func bringFiles(c *cli.Context, cl *client.Client, route, verb string) error {
	return eachFile(c, func(files api.Files) error {
		var got cache.Fetched
		if err := cl.Call(c.Context, http.MethodPost, "/v1/cache/"+route, files, &got); err != nil {
			return err
		}
		return report(c, got, func(w io.Writer) {
			if got.Files == 0 {
				fmt.Fprintf(w, "%s %s\n", verb, printable(got.URL))
				return
			}
			fmt.Fprintf(w, "%s %s: %s, %s; %d new to the ring\n", verb, printable(got.URL), counted(got.Files, "file"), cacheSize(got.Bytes), got.Downloaded)
		})
	})
}

func cachePin(c *cli.Context, cl *client.Client) error {
	if c.Args().Present() {
		return bringFiles(c, cl, "pin", "Pinned")
	}
	var list api.Pins
	if err := cl.Call(c.Context, http.MethodGet, "/v1/cache/pins", nil, &list); err != nil {
		return err
	}
	return report(c, list, func(w io.Writer) {
		for _, pin := range list.Pins {
			fmt.Fprintln(w, printable(pin))
		}
	})
}

func cacheUnpin(c *cli.Context, cl *client.Client) error {
	return eachFile(c, func(files api.Files) error {
		return cl.Call(c.Context, http.MethodPost, "/v1/cache/unpin", files, new(struct{}))
	})
}

func cachePurge(c *cli.Context) error {
	order := api.Purge{URL: c.Args().First(), All: c.Bool("all")}
	if order.All == (order.URL != "") {
		return usageErrorf("give either a URL or --all")
	}
	if c.Bool("prefix") {
		order.URL, order.Prefix = "", order.URL
	}
	return connected(func(c *cli.Context, cl *client.Client) error { return sendPurge(c, cl, order) })(c)
}

func sendPurge(c *cli.Context, cl *client.Client, order api.Purge) error {
	var purged cache.Purged
	if err := cl.Call(c.Context, http.MethodPost, "/v1/cache/purge", order, &purged); err != nil {
		return err
	}
	err := report(c, purged, func(w io.Writer) {
		fmt.Fprintf(w, "Removed %s from %s and %s.\n", counted(purged.Copies, "copy"), counted(purged.Peers, "peer"), counted(purged.Guests, "connected guest"))
	})
	switch {
	case len(purged.Unreached) > 0:
		return fmt.Errorf("%w: no answer from %s, where copies may remain; purge again later", kv.ErrUnavailable, unreachedPeers(purged.Unreached))
	case purged.Copies == 0 && !order.All:
		return fmt.Errorf("%w: nothing in the cache matches; see `peer cache list`, or give --prefix", kv.ErrNotFound)
	}
	return err
}
