package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

func statusCommands() []*cli.Command {
	return []*cli.Command{{
		Name: "status", Category: groupRing, Action: connected(status),
		Usage: "show this peer with its leaf set and table, or the whole ring",
		Flags: clientFlags(
			boolFlag("ring", "show every peer, any unavailable arcs, and the peers to start"),
			boolFlag("wait", "first wait until the peer runs and is ready and settled; with --ring, until all are"),
			spanFlag("timeout", "give up waiting after `D`", 5*time.Minute)),
	}, {
		Name: "locate", ArgsUsage: "KEY", Category: groupKeys, Action: connected(locate),
		Usage: "show a key's GUID, its route hop by hop, and its replicas", Flags: clientFlags(),
	}, {
		Name: "events", Category: groupRing, Action: connected(events),
		Usage: "print the ring's life as it happens",
		Flags: clientFlags(boolFlag("recent", "start with the events that the peer remembers")),
	}}
}

func status(c *cli.Context, cl *client.Client) error {
	if c.Bool("wait") {
		if err := awaitSettled(c, cl); err != nil {
			return err
		}
	}
	if c.Bool("ring") {
		o, err := cl.RingStatus(c.Context)
		if err != nil {
			return err
		}
		return report(c, o, func(w io.Writer) { printOverview(w, o) })
	}
	s, err := cl.Status(c.Context)
	if err != nil {
		return err
	}
	return report(c, s, func(w io.Writer) { printStatus(w, s) })
}

func awaitSettled(c *cli.Context, cl *client.Client) error {
	ctx, cancel := context.WithTimeout(c.Context, spanOf(c, "timeout"))
	defer cancel()
	unsettled := func(s ring.Status) bool { return !s.Ready || !s.Settled }
	return cl.Await(ctx, func(s ring.Status) bool {
		if unsettled(s) || !c.Bool("ring") {
			return !unsettled(s)
		}
		o, err := cl.RingStatus(ctx)
		return err == nil && len(o.Unreached)+len(o.Unavailable) == 0 && !slices.ContainsFunc(o.Peers, unsettled)
	})
}

func stateOf(s ring.Status) string {
	switch {
	case s.Reach.Problem != "":
		return "not ready, unreachable"
	case !s.Ready:
		return "starting"
	case !s.Settled:
		return "ready, settling"
	}
	return "ready, settled"
}

// troubles says what keeps a peer from being settled, or from taking puts.
func troubles(s ring.Status) (lines []string) {
	if s.Ready && s.Unsettled != "" {
		lines = append(lines, "not settled: "+printable(s.Unsettled))
	}
	if s.DiskFull {
		lines = append(lines, "disk full: puts to its arcs are refused until they have moved to peers with room")
	}
	return lines
}

func printStatus(w io.Writer, s ring.Status) {
	fmt.Fprintf(w, "peer\t%s (%s)\n", s.ID, s.Role)
	fmt.Fprintf(w, "name\t%s\n", printable(s.Name))
	fmt.Fprintf(w, "state\t%s; up %v\n", stateOf(s), time.Since(s.Started).Round(time.Second))
	for _, trouble := range troubles(s) {
		fmt.Fprintf(w, "\t%s\n", trouble)
	}
	fmt.Fprintf(w, "version\t%s, feature level %d\n", printable(s.Version), s.Level)
	fmt.Fprintf(w, "ring\t%s: %s, %s of each key\n", s.Ring.Short(), counted(s.RingSize, "peer"), counted(min(s.Replicas, s.RingSize), "replica"))
	if s.Zone != "" {
		fmt.Fprintf(w, "zone\t%s\n", printable(s.Zone))
	}
	fmt.Fprintf(w, "holds\t%s, %s; leads %d\n", counted(s.Counts.Arcs, "arc"), humanize.IBytes(uint64(s.Counts.Bytes)), s.Counts.Leading)
	for _, loss := range s.Losses {
		fmt.Fprintf(w, "damage\t%s\n", printable(loss))
	}
	printAddresses(w, s)
	printReach(w, s.Reach)
	label := "leaf set"
	for ids := range slices.Chunk(s.LeafSet, 8) {
		fmt.Fprintf(w, "%s\t%s\n", label, shortIDs(ids))
		label = ""
	}
	if len(s.LeafSet) == 0 {
		fmt.Fprintln(w, "leaf set\tempty")
	}
	if len(s.Table) > 0 {
		fmt.Fprintln(w, "\nROW\tPREFIX\tROUND TRIP\tPEERS")
	}
	for _, slot := range s.Table {
		rtt := "-"
		if slot.RTT > 0 {
			rtt = slot.RTT.Round(10 * time.Microsecond).String()
		}
		prefix := s.ID.String()[:min(max(slot.Row, 0), guid.Digits)]
		fmt.Fprintf(w, "%d\t%s%x\t%s\t%s\n", slot.Row, prefix, slot.Digit, rtt, shortIDs(slot.Peers))
	}
}

func printAddresses(w io.Writer, s ring.Status) {
	if len(s.Addresses) > 0 {
		fmt.Fprintf(w, "addresses\t%s\n", printable(strings.Join(s.Addresses, " ")))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Services)) {
		kind, upstream, _ := strings.Cut(name, " ")
		fmt.Fprintf(w, "%s\t%s\n", printable(kind), printable(strings.TrimSpace(s.Services[name]+" "+upstream)))
	}
}

func locate(c *cli.Context, cl *client.Client) error {
	key, err := keyArg(c)
	if err != nil {
		return err
	}
	l, err := cl.Locate(c.Context, key)
	if err != nil {
		return err
	}
	return report(c, l, func(w io.Writer) { printLocation(w, l, guid.ID.Short) })
}

func printLocation(w io.Writer, l ring.Location, name func(guid.ID) string) {
	fmt.Fprintf(w, "GUID\t%s\n", l.GUID)
	label := "route"
	for i, hop := range l.Hops {
		rule := printable(hop.Rule)
		if i == len(l.Hops)-1 {
			rule += "; the root"
		}
		fmt.Fprintf(w, "%s\t%s  %s\n", label, name(hop.Peer), rule)
		label = ""
	}
	if len(l.Replicas) == 0 {
		fmt.Fprintln(w, "replicas\tunavailable; see \"peer status --ring\"")
		return
	}
	fmt.Fprintf(w, "arc\t%s\n", printable(l.Arc))
	label = "replicas"
	for _, id := range l.Replicas {
		role := ""
		if id == l.Leader {
			role = "  leads"
		}
		fmt.Fprintf(w, "%s\t%s%s\n", label, name(id), role)
		label = ""
	}
}

func events(c *cli.Context, cl *client.Client) error {
	for e, err := range cl.Events(c.Context, c.Bool("recent")) {
		if err == nil {
			err = report(c, e, func(w io.Writer) { fmt.Fprintln(w, describeEvent(e)) })
		}
		if err != nil {
			return unlessInterrupted(c, err)
		}
	}
	return nil
}

func describeEvent(e ring.Event) string {
	text := fmt.Sprintf("%s  %-17s", e.Time.Local().Format("15:04:05.000"), e.Kind)
	if e.Arc != "" {
		text += "  " + e.Arc
	}
	if !e.Peer.IsZero() {
		text += "  " + e.Peer.Short()
	}
	if len(e.Replicas) > 0 {
		text += "  on " + shortIDs(e.Replicas)
	}
	return printable(strings.TrimSpace(text))
}
