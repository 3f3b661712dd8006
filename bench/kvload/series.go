package kvload

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/kringle/kringle/bench/chart"
	"github.com/kringle/kringle/kv"
)

// bulkCallers fill and remove the keys, which is not measured.
const bulkCallers = 256

// Series is the experiment of "peer bench kv": puts and then gets under each load.
type Series struct {
	// Loads differ only in their callers, and the one with the most is last.
	Loads []Load
	// Measured is called after each measurement.
	Measured func()
	// Finished gets the results before the keys are removed, which takes long with many.
	Finished func(Report) error
	// Left is told why the keys could not be removed at the end.
	Left func(error)
}

// Report has the results of all puts, and then those of all gets.
type Report struct {
	Results []Result `json:"results"`
}

// Run writes the keys, measures, and removes the keys, also after ctx has ended.
func (s Series) Run(ctx context.Context, peer kv.Store) error {
	all := s.Loads[len(s.Loads)-1]
	if all.Size <= kv.MaxWatched {
		all.Callers = max(all.Callers, bulkCallers)
	}
	defer s.remove(context.WithoutCancel(ctx), peer)
	target := Stores{Peers: []kv.Store{peer}, Streamed: all.Size > kv.MaxInline}
	if err := all.Fill(ctx, target); err != nil {
		return err
	}
	var report Report
	for _, measure := range []func(Load, context.Context, Target) (Result, error){Load.Put, Load.Get} {
		for _, load := range s.Loads {
			result, err := measure(load, ctx, target)
			if err != nil {
				return err
			}
			report.Results = append(report.Results, result)
			s.Measured()
		}
	}
	return s.Finished(report)
}

func (s Series) remove(ctx context.Context, peer kv.Store) {
	load := s.Loads[0]
	load.Callers = bulkCallers
	err := load.Each(ctx, func(ctx context.Context, _, key int) error {
		_, err := peer.Do(ctx, kv.Op{Kind: kv.Remove, Key: load.Key(key)})
		return err
	})
	if err != nil {
		s.Left(err)
	}
}

// Write writes a table, for a tabwriter.
func (report Report) Write(w io.Writer) {
	fmt.Fprintln(w, "op\tcallers\tper second\tMB/s\tp50\tp99")
	for _, r := range report.Results {
		rate := humanize.Comma(int64(r.Rate))
		if r.Rate < 100 {
			rate = fmt.Sprintf("%.2f", r.Rate)
		}
		fmt.Fprintf(w, "%s\t%d\t%s\t%.1f\t%v\t%v\n", r.Op, r.Callers, rate, r.Rate*float64(r.Size)/1e6, Round(r.P50), Round(r.P99))
	}
}

// Chart draws the rates.
func (report Report) Chart() chart.Chart {
	results := report.Results
	plot := chart.Chart{Title: "Values of " + humanize.IBytes(uint64(results[0].Size)), XLabel: "callers", YLabel: "calls a second"}
	for runs := range slices.Chunk(results, len(results)/2) {
		series := chart.Series{Name: runs[0].Op}
		plot.Groups = nil
		for _, r := range runs {
			series.Y, plot.Groups = append(series.Y, r.Rate), append(plot.Groups, strconv.Itoa(r.Callers))
		}
		plot.Series = append(plot.Series, series)
	}
	return plot
}
