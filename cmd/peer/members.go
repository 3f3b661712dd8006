package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/guid"
)

func memberCommands() []*cli.Command {
	return []*cli.Command{{
		Name: "evict", ArgsUsage: "ID", Category: groupRing, Action: connected(evict), Flags: clientFlags(),
		Usage:       "shut a peer out for good, and have its replicas replaced",
		Description: "ID is the peer's GUID. For a member, its first 8 digits will do.",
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

// peerNamed reads a whole GUID, or the start of one that the ring knows.
func peerNamed(c *cli.Context, cl *client.Client, text string) (guid.ID, error) {
	if id, err := guid.Parse(text); err == nil {
		return id, nil
	}
	text = strings.ToLower(strings.TrimSpace(text))
	if len(text) < 8 || len(text) > guid.Digits || strings.Trim(text, "0123456789abcdef") != "" {
		return guid.ID{}, usageErrorf(`%q is not a peer's ID; give 8 to 32 of the hex digits that "peer status --ring" shows`, text)
	}
	o, err := cl.RingStatus(c.Context)
	if err != nil {
		return guid.ID{}, err
	}
	var known []guid.ID
	for _, peer := range o.Peers {
		known = append(known, peer.ID)
		// A peer that is down shows only as a replica.
		if s, err := cl.StatusOf(c.Context, peer.ID); err == nil {
			for _, arc := range s.Arcs {
				known = append(known, arc.Replicas...)
			}
		}
	}
	known = slices.DeleteFunc(known, func(id guid.ID) bool { return !strings.HasPrefix(id.String(), text) })
	slices.SortFunc(known, guid.ID.Compare)
	if known = slices.Compact(known); len(known) != 1 {
		return guid.ID{}, fmt.Errorf("%s is the start of %s of this ring; give all 32 digits", text, counted(len(known), "member"))
	}
	return known[0], nil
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
