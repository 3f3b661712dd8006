package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

const progressEvery = 500 * time.Millisecond

// placementService is the part of "peer up" that is about where copies go.
func placementService() service {
	return service{
		Name: "placement",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "zone", Usage: "stand in zone `NAME`, with the peers that may fail together with this one", DefaultText: "a zone of its own"},
		},
		Configure: func(c *cli.Context, cfg *dht.Config) { cfg.Zone = c.String("zone") },
		Start: func(_ *cli.Context, p *running) error {
			p.API.HandleReplicas(p.Node)
			return nil
		},
	}
}

func replicasCommand() *cli.Command {
	return &cli.Command{
		Name: "replicas", ArgsUsage: "[N]", Category: groupRing, Action: connected(replicas),
		Usage: "change the number of copies of each key; without N, print it",
		Flags: clientFlags(spanFlag("timeout", "stop watching the change after `D`; it goes on", time.Hour)),
	}
}

func replicas(c *cli.Context, cl *client.Client) error {
	if c.NArg() == 0 {
		r, err := cl.Replication(c.Context)
		if err != nil {
			return err
		}
		return report(c, r, func(w io.Writer) { fmt.Fprintln(w, r.Replicas) })
	}
	n, err := strconv.Atoi(strings.TrimSpace(c.Args().First()))
	if err != nil {
		return usageErrorf("%q is not a number of copies; try \"peer replicas 5\"", c.Args().First())
	}
	if err := cl.SetReplicas(c.Context, n); err != nil {
		return err
	}
	r, err := followReplicas(c, cl)
	if err != nil {
		return err
	}
	return report(c, r, func(w io.Writer) {
		fmt.Fprintf(w, "The ring keeps %s of each key.\n", counted(min(r.Replicas, r.Peers), "replica"))
		if r.Peers < r.Replicas {
			fmt.Fprintf(w, "It will keep %d once it has that many peers.\n", r.Replicas)
		}
	})
}

// followReplicas shows the progress of a change until all arcs have followed.
func followReplicas(c *cli.Context, cl *client.Client) (ring.Replication, error) {
	timeout := time.After(spanOf(c, "timeout"))
	var shown ring.Replication
	for {
		r, err := cl.Replication(c.Context)
		if err != nil || r.Done == r.Arcs {
			return r, err
		}
		if r != shown {
			shown = r
			fmt.Fprintf(c.App.ErrWriter, "%d of %d arcs have their %s\n", r.Done, r.Arcs, counted(min(r.Replicas, r.Peers), "replica"))
		}
		select {
		case <-time.After(progressEvery):
		case <-c.Done():
			return r, fmt.Errorf("%w; the change stands, and goes on", c.Err())
		case <-timeout:
			return r, fmt.Errorf("%w: the change stands, and some arcs have yet to follow; \"peer status --ring\" says what they wait for", kv.ErrUnknown)
		}
	}
}

func printTolerance(w io.Writer, t ring.Tolerance) {
	fmt.Fprintf(w, "The ring can lose %s.\n", t.Summary)
	risky := false
	for _, zone := range t.Zones {
		fmt.Fprintf(w, "Zone %s has %s", printable(zone.Name), counted(zone.Peers, "peer"))
		if zone.Stops > 0 {
			risky = true
			fmt.Fprintf(w, "; without it, %d of %d arcs would stop", zone.Stops, t.Arcs)
		}
		fmt.Fprintln(w, ".")
	}
	if risky {
		fmt.Fprintln(w, "To outlast a zone, start the peers that are down, or add peers to the smaller zones, of which there must be three in all.")
	}
}
