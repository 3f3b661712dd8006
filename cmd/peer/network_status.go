package main

import (
	"fmt"
	"io"

	"github.com/kringle/kringle/ring"
)

func printReach(w io.Writer, r ring.Reach) {
	fmt.Fprintf(w, "links\t%s\n", describeReach(r))
	if len(r.Punched) > 0 {
		fmt.Fprintf(w, "\tpunched to %s\n", shortIDs(r.Punched))
	}
	if len(r.Relayed) > 0 {
		fmt.Fprintf(w, "\trelayed to %s\n", shortIDs(r.Relayed))
	}
	if r.Problem != "" {
		fmt.Fprintf(w, "\t%s\n", printable(r.Problem))
	}
}

func printReachProblems(w io.Writer, o ring.Overview) {
	for _, s := range o.Peers {
		if s.Reach.Problem != "" {
			fmt.Fprintf(w, "Peer %s says: %s.\n", s.ID.Short(), printable(s.Reach.Problem))
		}
	}
	if o.RelayWarning != "" {
		fmt.Fprintf(w, "Warning: %s.\n", printable(o.RelayWarning))
	}
}
