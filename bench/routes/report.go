package routes

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kringle/kringle/bench/chart"
)

// row writes one measure of all results, as cells between tabs.
func row[R any](w io.Writer, results []R, name string, cell func(R) string) {
	cells := []string{name}
	for _, r := range results {
		cells = append(cells, cell(r))
	}
	fmt.Fprintln(w, strings.Join(cells, "\t"))
}

var text = fmt.Sprintf

// WriteHops writes a table with a column for each ring, for a tabwriter.
func WriteHops(w io.Writer, results []HopsResult) {
	type R = HopsResult
	row(w, results, "peers", func(r R) string { return text("%d", r.Nodes) })
	row(w, results, "mean hops", func(r R) string { return text("%.2f", r.Mean) })
	row(w, results, "  at a warm peer", func(r R) string { return text("%.2f", r.WarmMean) })
	if results[0].Real != nil {
		row(w, results, "  among real peers", func(r R) string { return text("%.2f, %d misrouted", r.Real.Mean, r.Real.Misrouted) })
	}
	row(w, results, "  in the Pastry paper", func(r R) string {
		if paper := PaperHops(r.Nodes); paper > 0 {
			return text("%.2f", paper)
		}
		return "-"
	})
	row(w, results, "  log16 N", func(r R) string { return text("%.2f", log16(r.Nodes)) })
	row(w, results, "entries + remembered", func(r R) string { return text("%.0f + %.0f", r.Entries, r.Remembered) })
	row(w, results, "misrouted, lost", func(r R) string { return text("%d, %d", r.Misrouted, r.Lost) })
	row(w, results, "stretch", func(r R) string { return text("%.2f", r.Stretch) })
	row(w, results, "ms to the root: cold, learning, warm", func(r R) string {
		return text("%.0f, %.0f, %.0f", r.ColdMillis, r.LearningMillis, r.WarmMillis)
	})
	row(w, results, "upkeep per peer", func(r R) string { return text("%.0f B/s", r.Upkeep) })
	row(w, results, "freeze known: first, all", func(r R) string { return text("%.1f s, %.1f s", r.DetectFirst, r.DetectAll) })
	row(w, results, "fullest peer / mean", func(r R) string { return text("%.2f", r.Fullest) })
	longest := slices.MaxFunc(results, func(a, b R) int { return cmp.Compare(a.Max, b.Max) }).Max
	for hops := range longest + 1 {
		row(w, results, text("lookups of length %d", hops), func(r R) string {
			if hops > r.Max || r.Histogram[hops] == 0 {
				return "-"
			}
			share := float64(r.Histogram[hops]) / float64(r.Lookups)
			return strings.TrimSpace(text("%.2f%% %s", 100*share, strings.Repeat("█", int(share*12+0.5))))
		})
	}
}

// HopsChart draws the means against log16 N and the paper.
func HopsChart(results []HopsResult) chart.Chart {
	series := []chart.Series{
		{Name: "leaf set and table"}, {Name: "warm peer"}, {Name: "Pastry paper"}, {Name: "log16 N", Reference: true},
	}
	for _, r := range results {
		for i, y := range []float64{r.Mean, r.WarmMean, PaperHops(r.Nodes), log16(r.Nodes)} {
			if i != 2 || y > 0 {
				series[i].X, series[i].Y = append(series[i].X, float64(r.Nodes)), append(series[i].Y, y)
			}
		}
	}
	series = slices.DeleteFunc(series, func(s chart.Series) bool { return len(s.X) == 0 })
	return chart.Chart{Title: "Hops from the asking peer to the root", XLabel: "peers", YLabel: "mean hops", LogX: true, Series: series}
}

// WriteChurn writes a table with a column for each run, for a tabwriter.
func WriteChurn(w io.Writer, results []ChurnResult) {
	type R = ChurnResult
	row(w, results, "peers", func(r R) string { return text("%d", r.Nodes) })
	row(w, results, "median life", func(r R) string { return text("%g s", r.MedianLife) })
	row(w, results, "crashes", func(r R) string { return text("%d", r.Crashes) })
	row(w, results, "lookups", func(r R) string { return text("%d", r.Lookups) })
	row(w, results, "lost", func(r R) string { return text("%d", r.Lost) })
	row(w, results, "misrouted", func(r R) string { return text("%d", r.Misrouted) })
	row(w, results, "ms to the root: median, p99", func(r R) string { return text("%.0f, %.0f", r.MedianMillis, r.P99Millis) })
	row(w, results, "upkeep per peer", func(r R) string { return text("%.0f B/s", r.Upkeep) })
}

// ChurnChart draws the failed lookups of each run.
func ChurnChart(results []ChurnResult) chart.Chart {
	c := chart.Chart{Title: "Lookups while peers crash and are replaced", YLabel: "per 1,000 lookups"}
	lost, misrouted := chart.Series{Name: "lost"}, chart.Series{Name: "misrouted"}
	for _, r := range results {
		c.Groups = append(c.Groups, text("%d peers, life %g s\nupkeep %.0f B/s", r.Nodes, r.MedianLife, r.Upkeep))
		lost.Y = append(lost.Y, ratio(1000*r.Lost, r.Lookups))
		misrouted.Y = append(misrouted.Y, ratio(1000*r.Misrouted, r.Lookups))
	}
	c.Series = []chart.Series{lost, misrouted}
	return c
}

// WriteFailure writes a table with a column for each ring, for a tabwriter.
func WriteFailure(w io.Writer, results []FailureResult) {
	type R = FailureResult
	row(w, results, "peers", func(r R) string { return text("%d", r.Nodes) })
	row(w, results, "failed at once", func(r R) string { return text("%d", r.Failed) })
	row(w, results, "lookups in each 30 s", func(r R) string { return text("%d", r.Lookups) })
	row(w, results, "misrouted, lost", func(r R) string { return text("%d, %d", r.Misrouted, r.Lost) })
	row(w, results, "mean hops: before, during, after", func(r R) string { return text("%.3f, %.3f, %.3f", r.Before, r.During, r.After) })
	row(w, results, "repair calls per failed peer", func(r R) string { return text("%.1f", r.Calls) })
	row(w, results, "timed-out hops per failed peer", func(r R) string { return text("%.1f", r.Wasted) })
}

// FailureChart draws the mean hops around the failure.
func FailureChart(results []FailureResult) chart.Chart {
	c := chart.Chart{Title: "Hops when many peers fail at once", YLabel: "mean hops", Groups: []string{"before", "first 30 s", "next 30 s"}}
	for _, r := range results {
		c.Series = append(c.Series, chart.Series{Name: text("%d of %d peers", r.Failed, r.Nodes), Y: []float64{r.Before, r.During, r.After}})
	}
	return c
}

// WriteMulticast writes a table with a column for each ring, for a tabwriter.
func WriteMulticast(w io.Writer, results []MulticastResult) {
	type R = MulticastResult
	both := func(q Quantiles) string { return text("%.2f, %.2f", q.Median, q.P90) }
	row(w, results, "peers, subscribers", func(r R) string { return text("%d, %d", r.Nodes, r.Subscribers) })
	row(w, results, "delay over direct, from the root: median, p90", func(r R) string { return both(r.FromRoot) })
	row(w, results, "  from any peer", func(r R) string { return both(r.FromAnyPeer) })
	row(w, results, "busiest peer's fan-out: median, most", func(r R) string { return text("%d, %d", r.FanOut, r.FanOutMax) })
	row(w, results, "missed in a calm ring", func(r R) string { return text("%d", r.CalmMissed) })
	row(w, results, "churn: median life, crashes", func(r R) string { return text("%g s, %d", r.MedianLife, r.Crashes) })
	row(w, results, "  delivered", func(r R) string { return text("%.2f%% of %d", ratio(100*r.Delivered, r.Due), r.Due) })
	row(w, results, "  missed with no gap reported", func(r R) string { return text("%d", r.Untold) })
}

// MulticastChart draws the median delays.
func MulticastChart(results []MulticastResult) chart.Chart {
	c := chart.Chart{Title: "Delay of multicast", YLabel: "median delay over direct delay", Groups: []string{"from the root", "from any peer"}}
	for _, r := range results {
		c.Series = append(c.Series, chart.Series{Name: text("%d peers", r.Nodes), Y: []float64{r.FromRoot.Median, r.FromAnyPeer.Median}})
	}
	return c
}
