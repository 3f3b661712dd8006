//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/kringle/kringle/bench/kvload"
)

// figure is what one store did in one row.
type figure struct {
	row, store string
	rival      bool
	// merit is greater for a better figure, in proportion. Zero has no ratio.
	merit float64
	text  string
}

type table []figure

func (t *table) add(f figure) {
	note("%s: %s: %s", f.row, f.store, f.text)
	*t = append(*t, f)
}

func (t *table) addRate(row string, door door, r kvload.Result) {
	text := fmt.Sprintf("%s/s, p50 %v, p99 %v", humanize.Comma(int64(r.Rate)), kvload.Round(r.P50), kvload.Round(r.P99))
	t.add(figure{row, door.name, door.rival, r.Rate, text})
}

// write groups the figures by row, and sets each of Kringle's against each rival's.
func (t table) write(out io.Writer) {
	if len(t) == 0 {
		return
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer w.Flush()
	fmt.Fprintln(w, "work\tstore\tresult\ttimes as good as the rival")
	for rest := slices.Clone(t); len(rest) > 0; {
		row := rest[0].row
		figures := slices.DeleteFunc(slices.Clone(rest), func(f figure) bool { return f.row != row })
		rest = slices.DeleteFunc(rest, func(f figure) bool { return f.row == row })
		for _, f := range figures {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", f.row, f.store, f.text, ratios(f, figures))
		}
	}
}

func ratios(f figure, row []figure) (text string) {
	for _, other := range row {
		if !f.rival && other.rival && other.merit > 0 {
			if text != "" {
				text += ", "
			}
			text += fmt.Sprintf("%.2f (%s)", f.merit/other.merit, other.store)
		}
	}
	return text
}
