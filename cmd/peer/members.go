package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

func memberCommands() []*cli.Command {
	return []*cli.Command{{
		Name: "evict", ArgsUsage: "ID", Category: groupRing, Action: connected(evict), Flags: clientFlags(),
		Usage: "shut a peer out for good, and have its replicas replaced",
		Description: "ID is the peer's GUID. For a member, its name or the first 8 digits will do. Evicting a member\n" +
			"changes the ring's key: all tickets end, and guests that are not connected must join again.",
	}, {
		Name: "leave", Category: groupRing, Action: connected(leave), Flags: clientFlags(),
		Usage: "have the peer hand everything over, leave for good and stop",
	}}
}

func evict(c *cli.Context, cl *client.Client) error {
	id, err := peerNamed(c, cl, c.Args().First())
	if err != nil {
		return err
	}
	if err := cl.Evict(c.Context, id); err != nil {
		return err
	}
	return report(c, map[string]guid.ID{"evicted": id}, func(w io.Writer) { fmt.Fprintf(w, "Evicted %s.\n", id) })
}

// peerNamed reads a GUID, or a member's name or the start of its GUID.
func peerNamed(c *cli.Context, cl *client.Client, text string) (guid.ID, error) {
	if id, err := guid.Parse(text); err == nil {
		return id, nil
	}
	if ring.CheckName(strings.TrimSpace(text)) != nil {
		return guid.ID{}, usageErrorf(`%q is not a peer's ID or name, as "peer status --ring" shows them`, text)
	}
	o, err := cl.RingStatus(c.Context)
	if err != nil {
		return guid.ID{}, err
	}
	return o.Names.Find(text)
}

func leave(c *cli.Context, cl *client.Client) error {
	s, err := cl.Status(c.Context)
	if err != nil {
		return err
	}
	if s.Counts.Arcs > 0 {
		notef(c, "Handing over %s...", counted(s.Counts.Arcs, "arc"))
	}
	if err := cl.Leave(c.Context); err != nil {
		return err
	}
	return report(c, map[string]guid.ID{"left": s.ID}, func(w io.Writer) {
		fmt.Fprintf(w, "Peer %s has left the ring. Its folder can be deleted.\n", s.ID.Short())
	})
}
