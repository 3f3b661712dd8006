package main

import (
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

func exportCommands() []*cli.Command {
	return []*cli.Command{{
		Name: "export", ArgsUsage: "FILE", Category: groupData, Action: connected(export),
		Flags: clientFlags(boolFlag("skip-damaged", "list and leave out the large values that have lost a part, and save the rest"),
			boolFlag("key-by-key", "pause no writer, and take each key as it is when its turn comes; this may tear transactions")),
		Usage:       "write the ring's keys, as of one moment, to a checksummed file",
		Description: "FILE changes only once the export is complete. - is standard output.",
	}, {
		Name: "import", ArgsUsage: "FILE", Category: groupData, Action: connected(importFile),
		Usage:       "store the keys of an export file",
		Description: "A cut or damaged file is refused before anything is written. - is standard input.",
		Flags:       clientFlags(boolFlag("overwrite", "replace the keys that exist, which are otherwise left as they are")),
	}}
}

func describeTotals(t kv.Totals) string {
	return fmt.Sprintf("%s, %s", counted(t.Keys, "key"), humanize.IBytes(uint64(t.Bytes)))
}

// exported is what "peer export" prints as JSON.
type exported struct {
	kv.Totals
	Damaged []rpc.Record `json:"damaged,omitempty"`
}

func export(c *cli.Context, cl *client.Client) error {
	path := c.Args().First()
	if path == "" || path == "-" && isTerminal(c.App.Writer) {
		return usageErrorf("name a file, or give - and redirect the output")
	}
	o := kv.ExportOptions{SkipDamaged: c.Bool("skip-damaged"), KeyByKey: c.Bool("key-by-key")}
	var totals kv.Totals
	err := writeTo(c, path, 0o600, kv.UnknownSize, func(w io.Writer) (err error) {
		totals, err = cl.ExportWith(c.Context, w, o)
		return err
	})
	if err != nil {
		return err
	}
	if path == "-" {
		c.App.Writer = c.App.ErrWriter
	}
	result := exported{Totals: totals}
	if totals.Skipped > 0 {
		if result.Damaged, err = damagedKeys(c, cl); err != nil {
			return fmt.Errorf("the export is complete but for %s, which cannot be listed: %w", counted(totals.Skipped, "damaged key"), err)
		}
	}
	return report(c, result, func(w io.Writer) {
		fmt.Fprintf(w, "Exported %s.\n", describeTotals(totals))
		if totals.Skipped > 0 {
			fmt.Fprintf(w, "Left out %s:\n", counted(totals.Skipped, "damaged key"))
			printKeys(w, result.Damaged)
		}
	})
}

func importFile(c *cli.Context, cl *client.Client) error {
	var totals kv.Totals
	var bar *progressbar.ProgressBar
	o := kv.ImportOptions{Overwrite: c.Bool("overwrite"), Progress: func(t kv.Totals) {
		if bar == nil {
			bar = progress(c, "storing keys", kv.UnknownSize, false)
		}
		_ = bar.Set64(t.Keys + t.Skipped)
	}}
	err := readFrom(c, c.Args().First(), func(r io.Reader, _ int64) (err error) {
		totals, err = cl.Import(c.Context, r, o)
		return err
	})
	if bar != nil {
		_ = bar.Finish()
	}
	switch {
	case err != nil && totals.Keys > 0:
		return fmt.Errorf("stopped after at least %s; it is safe to run again: %w", counted(totals.Keys, "key"), err)
	case err != nil:
		return err
	}
	return report(c, totals, func(w io.Writer) {
		fmt.Fprintf(w, "Imported %s.\n", describeTotals(totals))
		if totals.Skipped > 0 {
			fmt.Fprintf(w, "Skipped %s that existed or had expired; --overwrite replaces those that exist.\n", counted(totals.Skipped, "key"))
		}
	})
}
