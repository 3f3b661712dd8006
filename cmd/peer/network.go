package main

import (
	"fmt"
	"strings"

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
			&cli.StringFlag{Name: "name", Usage: "call this peer `NAME`, which commands accept in place of its ID", DefaultText: "the host name"},
			boolFlag("mdns", "find the ring on the local network, also after addresses have changed"),
			boolFlag("map-port", "ask the router, by UPnP or NAT-PMP, to forward this peer's port"),
		},
		Check: func(c *cli.Context) error {
			if err := ring.CheckName(nameOf(c)); err != nil && nameOf(c) != "" {
				return usageErrorf("--name: %w", err)
			}
			return nil
		},
		Configure: func(c *cli.Context, cfg *dht.Config) {
			cfg.Listen = valuesOf(c, "listen")
			cfg.Announce = valuesOf(c, "announce")
			cfg.Name = nameOf(c)
			cfg.MDNS = c.Bool("mdns")
			cfg.MapPort = c.Bool("map-port")
		},
		Start: func(_ *cli.Context, p *running) error {
			p.API.HandleNetwork(p.Node)
			return nil
		},
	}
}

func nameOf(c *cli.Context) string { return strings.TrimSpace(c.String("name")) }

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
	}, {
		Name: "meet", ArgsUsage: "HOST:PORT...", Category: groupRing, Action: connected(meet),
		Usage: "link to the member at an address, after all addresses have changed", Flags: clientFlags(),
	}, {
		Name: "doctor", Category: groupRing, Action: connected(doctor),
		Usage: "check reachability, clocks, disk room, file limits and versions on every member", Flags: clientFlags(),
	}}
}
