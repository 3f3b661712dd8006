package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/kringle/kringle/ring"
)

func printOverview(w io.Writer, o ring.Overview) {
	fmt.Fprintln(w, "PEER\tNAME\tSTATE\tARCS\tLEADS\tSIZE\tGUESTS\tAPI\tLINKS\tVERSION")
	for _, s := range o.Peers {
		fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%d\t%s\t%d\t%s\t%s\t%s\n", s.ID, printable(s.Name), stateOf(s), s.Counts.Arcs,
			s.Counts.Leading, humanize.IBytes(uint64(s.Counts.Bytes)), s.Counts.Guests, printable(cmp.Or(s.API, "-")),
			describeReach(s.Reach), printable(s.Version))
	}
	fmt.Fprintf(w, "\n%s; the coordinator is %s.\n", counted(len(o.Peers), "peer"), o.Coordinator.Short())
	printTolerance(w, o.Tolerance)
	printLosses(w, o.Peers)
	printReachProblems(w, o)
	if len(o.Unreached) > 0 {
		fmt.Fprintf(w, "No answer from the peers whose GUIDs start with: %s\n", printable(strings.Join(o.Unreached, " ")))
	}
	for _, s := range o.Peers {
		for _, trouble := range troubles(s) {
			fmt.Fprintf(w, "Peer %s: %s.\n", s.ID.Short(), trouble)
		}
	}
	for _, u := range o.Upgrades {
		fmt.Fprintf(w, "Feature level %d (%s) waits until these peers are upgraded: %s\n", u.Level, printable(u.Feature), shortIDs(u.WaitsFor))
	}
	if len(o.Unavailable) > 0 {
		fmt.Fprintln(w)
		printOutages(w, o.Unavailable)
		printWayBack(w, o)
	}
}

// printWayBack names the next step for the arcs that are unavailable.
func printWayBack(w io.Writer, o ring.Overview) {
	lost := 0
	for _, outage := range o.Unavailable {
		if outage.Lost {
			lost++
		}
	}
	fmt.Fprintln(w)
	if lost > 0 {
		fmt.Fprintf(w, "Starting peers will not bring back %s, where too many replicas have lost their vote. Run \"peer recover\".\n", counted(lost, "arc"))
	}
	switch {
	case len(o.Start) > 0:
		fmt.Fprintln(w, "Start these peers:")
		for _, absent := range o.Start {
			fmt.Fprintf(w, "  %s\t%s\t%s\n", absent.ID, printable(o.Names[absent.ID]), printable(strings.Join(absent.Addresses, " ")))
		}
		fmt.Fprintln(w, `If they run at other addresses, name one with "peer meet HOST:PORT". If they are gone for good, see "peer recover".`)
	case lost < len(o.Unavailable):
		fmt.Fprintln(w, `Start any peer that is down, and see above why those that run are not settled. If peers are gone for good, see "peer recover".`)
	}
}

func printLosses(w io.Writer, peers []ring.Status) {
	for _, s := range peers {
		for _, loss := range s.Losses {
			fmt.Fprintf(w, "Peer %s: %s\n", s.ID.Short(), printable(loss))
		}
	}
}

func printOutages(w io.Writer, outages []ring.Outage) {
	fmt.Fprintln(w, "UNAVAILABLE ARC\tMISSING REPLICAS\tBEST COPY LEFT")
	for _, o := range outages {
		holder := "none"
		if !o.Holder.IsZero() {
			holder = o.Holder.Short()
		}
		fmt.Fprintf(w, "%s\t%s\t%s\n", printable(o.Arc), cmp.Or(shortIDs(o.Missing), "unknown"), holder)
	}
}
