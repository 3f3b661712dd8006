package routes

import (
	"io"
	"slices"
	"strings"
	"time"

	"github.com/kringle/kringle/bench/chart"
)

// WriteStore writes a table with a column for each run, for a tabwriter.
func WriteStore(w io.Writer, results []StoreResult) {
	type R = StoreResult
	row(w, results, "peers, keys", func(r R) string { return text("%d, %d", r.Nodes, r.Keys) })
	row(w, results, "r, replace after", func(r R) string { return text("%d, %s", r.Replicas, span(r.ReplaceAfter)) })
	row(w, results, "median life", func(r R) string { return span(r.MedianLife) })
	row(w, results, "crashes", func(r R) string { return text("%d", r.Crashes) })
	row(w, results, "operations served", func(r R) string { return text("%.2f%% of %d", ratio(100*r.Served, r.Operations), r.Operations) })
	row(w, results, "wrong answers", func(r R) string { return text("%d", r.Wrong) })
	row(w, results, "ms: median, p99", func(r R) string { return text("%.0f, %.0f", r.MedianMillis, r.P99Millis) })
	row(w, results, "keys without a majority, without a copy", func(r R) string { return text("%d, %d", r.Stopped, r.Lost) })
	afterCrash := func(name string, cell func(R) string) {
		row(w, results, name, func(r R) string {
			if r.Repair == 0 {
				return "-"
			}
			return cell(r)
		})
	}
	afterCrash("  calculated: without a majority", func(r R) string { return text("%.1f", r.Expected) })
	afterCrash("  calculated: share in a day", func(r R) string { return text("%.3g%%", 100*r.StoppedPerDay) })
	afterCrash("time to repair", func(r R) string { return text("%.1f s", r.Repair) })
	afterCrash("kB moved per crash and join", func(r R) string { return text("%.1f", r.Moved/1000) })
	row(w, results, "kB held per peer", func(r R) string { return text("%.1f", r.Held/1000) })
	row(w, results, "idle messages/s: mean, most", func(r R) string { return text("%.1f, %.1f", r.Messages, r.Busiest) })
	row(w, results, "idle bytes/s", func(r R) string { return text("%.0f", r.Bytes) })
}

// span writes seconds as a flag takes them, without units that are zero.
func span(seconds float64) string {
	whole := time.Duration(seconds * float64(time.Second)).String()
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(whole)
}

// StoreChart draws four measures against the median life, in bars for each kind of ring.
func StoreChart(results []StoreResult) chart.Chart {
	type R = StoreResult
	var lives, rings []string
	ringOf := func(r R) string {
		return text("%d peers, r = %d, replace after %s", r.Nodes, r.Replicas, span(r.ReplaceAfter))
	}
	for _, r := range results {
		if !slices.Contains(lives, span(r.MedianLife)) {
			lives = append(lives, span(r.MedianLife))
		}
		if !slices.Contains(rings, ringOf(r)) {
			rings = append(rings, ringOf(r))
		}
	}
	panel := func(title, unit string, y func(R) float64) chart.Chart {
		c := chart.Chart{Title: title, XLabel: "median life", YLabel: unit, Groups: lives}
		for _, name := range rings {
			c.Series = append(c.Series, chart.Series{Name: name, Y: make([]float64, len(lives))})
		}
		for _, r := range results {
			c.Series[slices.Index(rings, ringOf(r))].Y[slices.Index(lives, span(r.MedianLife))] = y(r)
		}
		return c
	}
	return chart.Chart{Panels: []chart.Chart{
		panel("Operations not served", "%", func(r R) float64 { return ratio(100*(r.Operations-r.Served), r.Operations) }),
		panel("Keys without a majority at the end", "%", func(r R) float64 { return ratio(100*r.Stopped, r.Keys) }),
		panel("Bytes moved per crash and join", "times what a peer holds", func(r R) float64 { return ratio(r.Moved, r.Held) }),
		panel("An idle peer's messages", "per second", func(r R) float64 { return r.Messages }),
	}}
}
