package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

func init() {
	register(func() *cli.Command {
		return &cli.Command{
			Name: "invite", Category: groupRing, Action: connected(invite),
			Usage: "print a ticket: addresses and the right to join",
			Flags: clientFlags(
				spanFlag("expires", "admit nobody after `D`; those who joined stay", ring.DefaultExpiry),
				boolFlag("guest", "admit only guests, which hold no replicas and cannot invite"),
				boolFlag("read-only", "admit only guests that cannot change keys"),
				boolFlag("cache-only", "admit only guests that use the web cache and no keys")),
		}
	})
	register(func() *cli.Command {
		return &cli.Command{
			Name: "revoke", ArgsUsage: "TICKET...", Category: groupRing, Action: connected(revoke),
			Usage: "make a ticket admit nobody more",
			Flags: clientFlags(boolFlag("guests", "also shut out the guests that joined with it")),
		}
	})
	register(func() *cli.Command {
		return &cli.Command{
			Name: "evict", ArgsUsage: "ID", Category: groupRing, Action: connected(evict), Flags: clientFlags(),
			Usage:       "shut a peer out for good, and have its replicas replaced",
			Description: "ID is the peer's GUID. For a member, its first 8 digits will do.",
		}
	})
	register(func() *cli.Command {
		return &cli.Command{
			Name: "leave", Category: groupRing, Action: connected(leave), Flags: clientFlags(),
			Usage: "have the peer hand everything over, leave for good and stop",
		}
	})
}

func invite(c *cli.Context, cl *client.Client) error {
	i := ring.Invitation{Expires: spanOf(c, "expires")}
	// The narrowest that is named wins.
	for _, role := range []ring.Role{ring.Guest, ring.ReadOnly, ring.CacheOnly} {
		if c.Bool(role.String()) {
			i.Role = role
		}
	}
	ticket, err := cl.Invite(c.Context, i)
	if err != nil {
		return err
	}
	until := time.Now().Add(i.Expires).Truncate(time.Second)
	if isTerminal(c.App.Writer) && !c.Bool("json") {
		defer notef(c, "\nUntil %s, anyone who has this can join as a %s peer:\n  peer up --join TICKET", until.Format(time.DateTime), i.Role)
	}
	return report(c, map[string]any{"ticket": ticket, "role": i.Role, "expires": until}, func(w io.Writer) {
		fmt.Fprintln(w, ticket)
	})
}

func revoke(c *cli.Context, cl *client.Client) error {
	do, text := cl.Revoke, "The ticket admits nobody more. Those who joined with it stay."
	if c.Bool("guests") {
		do, text = cl.EvictGuestsOf, "The ticket admits nobody more, and the guests that joined with it are shut out."
	}
	// A ticket that was wrapped over lines comes as several arguments.
	if err := do(c.Context, strings.Join(c.Args().Slice(), " ")); err != nil {
		return err
	}
	return report(c, map[string]bool{"revoked": true, "guests": c.Bool("guests")}, func(w io.Writer) { fmt.Fprintln(w, text) })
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
