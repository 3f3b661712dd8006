package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/ring"
)

// networkService is the part of "peer up" that is about links to other peers.
func networkService() service {
	return service{
		Name: "network",
		NodeFlags: []cli.Flag{
			&cli.StringSliceFlag{Name: "listen", Usage: "take other peers' connections on `MULTIADDR` or HOST:PORT",
				DefaultText: fmt.Sprintf("all interfaces, port %d if free", dht.DefaultPort)},
			&cli.StringSliceFlag{Name: "announce", Usage: "tell other peers to dial `MULTIADDR`, behind a port forward or in a container"},
		},
		Flags: []cli.Flag{
			boolFlag("mdns", "find the ring on the local network, also after addresses have changed"),
		},
		Configure: func(c *cli.Context, cfg *dht.Config) {
			cfg.Listen = valuesOf(c, "listen")
			cfg.Announce = valuesOf(c, "announce")
			cfg.MDNS = c.Bool("mdns")
		},
	}
}

func networkCommands() []*cli.Command {
	return []*cli.Command{{
		Name: "invite", Category: groupRing, Action: connected(invite),
		Usage: "print a ticket: addresses and the right to join",
		Flags: clientFlags(
			spanFlag("expires", "admit nobody after `D`; those who joined stay", ring.DefaultExpiry),
			boolFlag("guest", "admit only guests, which hold no replicas and cannot invite"),
			boolFlag("read-only", "admit only guests that cannot change keys"),
			boolFlag("cache-only", "admit only guests that use the web cache and no keys")),
	}, {
		Name: "revoke", ArgsUsage: "TICKET...", Category: groupRing, Action: connected(revoke),
		Usage: "make a ticket admit nobody more",
		Flags: clientFlags(boolFlag("guests", "also shut out the guests that joined with it")),
	}}
}
