package main

import (
	"fmt"
	"io"

	"github.com/kringle/kringle/ring"
)

func tornIn(outages []ring.Outage) (torn []ring.Torn) {
	for _, o := range outages {
		torn = append(torn, o.Torn...)
	}
	return torn
}

// printTorn names the transactions that a recovery may have kept in part.
func printTorn(w io.Writer, revived []ring.Outage) {
	torn := tornIn(revived)
	if len(torn) > 0 {
		fmt.Fprintf(w, "\n%s may have kept only some writes. Check these keys, and those that go with them:\n", counted(len(torn), "transaction"))
	}
	for _, txn := range torn {
		fmt.Fprintf(w, "  transaction %s\n", txn.ID)
		for _, key := range txn.Keys {
			fmt.Fprintf(w, "    %s\n", printable(key))
		}
		for _, key := range txn.KeysBase64 {
			fmt.Fprintf(w, "    %s\n", printable(string(key)))
		}
		if len(txn.Keys)+len(txn.KeysBase64) == 0 {
			fmt.Fprintln(w, "    (its keys are not known)")
		}
	}
	if len(revived) > 0 {
		fmt.Fprintln(w, "\nA transaction that had ended leaves no trace. If a revived arc has lost its part of one, it is torn but not listed.")
	}
}
