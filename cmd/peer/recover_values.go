package main

import (
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/ring"
)

// recovered is what "peer recover" prints as JSON.
type recovered struct {
	Arcs          []ring.Outage `json:"arcs"`
	Damaged       []rpc.Record  `json:"damaged"`
	StrandedBytes int64         `json:"stranded_bytes"`
}

// reportRecovery says what was revived, and what has become of the large values.
func reportRecovery(c *cli.Context, cl *client.Client, revived []ring.Outage, summary string) (err error) {
	if !c.Bool("json") {
		// The search takes as long as a listing of all keys.
		fmt.Fprintln(c.App.Writer, summary)
		printTorn(c.App.Writer, revived)
	}
	r := recovered{Arcs: revived}
	r.Damaged, err = damagedKeys(c, cl)
	if err == nil {
		r.StrandedBytes, err = cl.Stranded(c.Context, false)
	}
	if err != nil && c.Bool("json") {
		printTorn(c.App.ErrWriter, revived) // No later run could list them.
	}
	if err != nil {
		return fmt.Errorf("revived %s, but could not check the large values; run this again for that: %w", counted(len(revived), "arc"), err)
	}
	return report(c, r, func(w io.Writer) {
		if len(r.Damaged) > 0 {
			fmt.Fprintf(w, "\n%s cannot be read, as a part is lost:\n", counted(len(r.Damaged), "large value"))
			printKeys(w, r.Damaged)
			fmt.Fprintln(w, "They heal if a missing peer returns. Otherwise put them again or remove them.")
			fmt.Fprintln(w, `Until then, "peer export --skip-damaged" saves all other keys.`)
		}
		if r.StrandedBytes > 0 {
			fmt.Fprintf(w, "\nThe ring keeps %s of large values whose keys were lost, in case a missing peer returns.\n", humanize.IBytes(uint64(r.StrandedBytes)))
			fmt.Fprintln(w, `If none will, or you have imported what it set aside, "peer recover --discard" frees that room.`)
		}
	})
}

func damagedKeys(c *cli.Context, cl *client.Client) ([]rpc.Record, error) {
	records := []rpc.Record{}
	for e, err := range cl.Damaged(c.Context) {
		if err != nil {
			return nil, err
		}
		records = append(records, rpc.RecordOf(e))
	}
	return records, nil
}

func printKeys(w io.Writer, records []rpc.Record) {
	for _, r := range records {
		fmt.Fprintf(w, "  %s\n", printable(r.Entry().Key))
	}
}

func discardStranded(c *cli.Context, cl *client.Client) error {
	if !c.Bool("yes") {
		if err := confirm(c, "A missing peer that returns can then no longer bring back its large values. Discard their parts?"); err != nil {
			return err
		}
	}
	freed, err := cl.Stranded(c.Context, true)
	if err != nil {
		return err
	}
	return report(c, rpc.Stranded{Bytes: freed}, func(w io.Writer) { fmt.Fprintf(w, "Discarded %s.\n", humanize.IBytes(uint64(freed))) })
}
