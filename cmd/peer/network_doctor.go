package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

func doctor(c *cli.Context, cl *client.Client) error {
	checkup, err := cl.Doctor(c.Context)
	if err != nil {
		return err
	}
	if err := report(c, checkup, func(w io.Writer) { printCheckup(w, checkup) }); err != nil {
		return err
	}
	if len(checkup.Findings) > 0 {
		return exitStatus(exitError)
	}
	return nil
}

func printCheckup(w io.Writer, checkup ring.Checkup) {
	fmt.Fprintln(w, "PEER\tNAME\tLINKS\tCLOCK\tROOM\tFILE LIMIT\tRELEASE")
	for _, h := range checkup.Peers {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%d\t%s\n", h.ID.Short(), printable(h.Name), describeReach(h.Reach),
			describeClock(h.ClockAhead), humanize.IBytes(uint64(max(h.Room, 0))), h.FileLimit, printable(h.Release))
	}
	fmt.Fprintln(w)
	if len(checkup.Findings) == 0 {
		fmt.Fprintln(w, "Nothing is wrong.")
	}
	for _, f := range checkup.Findings {
		subject := "the ring"
		if !f.Peer.IsZero() {
			subject = strings.TrimSpace(printable(checkup.Names[f.Peer]) + " " + f.Peer.Short())
		}
		fmt.Fprintf(w, "%s, %s: %s\n", subject, printable(f.Check), printable(f.Text))
	}
}

func describeClock(ahead time.Duration) string {
	if ahead.Abs() < time.Second {
		return "right"
	}
	var ringTime time.Time
	return humanize.RelTime(ringTime.Add(ahead), ringTime, "behind", "ahead")
}

func describeReach(r ring.Reach) string {
	if len(r.Relays) == 0 {
		return printable(string(r.Way))
	}
	return fmt.Sprintf("%s; relays: %s", printable(string(r.Way)), shortIDs(r.Relays))
}

func meet(c *cli.Context, cl *client.Client) error {
	var failures []error
	for _, address := range c.Args().Slice() {
		id, err := cl.Meet(c.Context, address)
		if err == nil {
			err = report(c, map[string]guid.ID{"id": id}, func(w io.Writer) { fmt.Fprintf(w, "Linked to peer %s.\n", id.Short()) })
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}
