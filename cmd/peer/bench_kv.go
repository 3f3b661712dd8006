package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/bench/chart"
	"github.com/kringle/kringle/bench/kvload"
	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/kv"
)

const (
	maxCallers = 4096
	// maxBenchValue is bounded by memory, where the benchmark keeps one value.
	maxBenchValue = 4 << 30
	// benchBytes bounds what the default number of keys takes on the ring.
	benchBytes = 256 << 20
)

func init() {
	registerBench(func() *cli.Command {
		return &cli.Command{
			Name: "kv", Usage: "time puts and linearizable gets on a running ring", Action: connected(benchKV),
			Description: "It writes keys of its own under peer-bench/, and removes them at the end.",
			Flags: clientFlags(
				&cli.StringSliceFlag{Name: "callers", Value: cli.NewStringSlice("1,64"), Usage: "`N` calls at once; may be a list"},
				&cli.StringFlag{Name: "size", Value: "128", Usage: "each value has `SIZE` bytes, as in 16 or 1GiB"},
				&cli.IntFlag{Name: "keys", DefaultText: "10000, or fewer big ones", Usage: "spread the calls over `N` keys"},
				spanFlag("duration", "run each measurement for `D`", 3*time.Second),
				plotFlag()),
		}
	})
}

// kvLoads returns one load for each number of callers, the most last.
func kvLoads(c *cli.Context) (loads []kvload.Load, err error) {
	size, err := humanize.ParseBytes(c.String("size"))
	if err != nil || size > maxBenchValue {
		return nil, usageErrorf("--size is %q; give 0 to 4GiB", c.String("size"))
	}
	load := kvload.Load{Keys: c.Int("keys"), Size: int(size), Duration: spanOf(c, "duration"), Prefix: "peer-bench/" + rand.Text()[:6] + "/"}
	if !c.IsSet("keys") {
		load.Keys = min(max(benchBytes/max(load.Size, 1), 1), 10_000)
	}
	if load.Keys < 1 {
		return nil, usageErrorf("--keys is %d; give at least 1", load.Keys)
	}
	words := listFlag(c, "callers")
	if !c.IsSet("callers") && load.Size > kv.MaxInline {
		words = []string{"1"}
	}
	for _, word := range words {
		if load.Callers, err = strconv.Atoi(word); err != nil || load.Callers < 1 || load.Callers > maxCallers {
			return nil, usageErrorf("--callers has %q; give numbers from 1 to %d", word, maxCallers)
		}
		loads = append(loads, load)
	}
	slices.SortFunc(loads, func(a, b kvload.Load) int { return a.Callers - b.Callers })
	return loads, nil
}

func benchKV(c *cli.Context, cl *client.Client) error {
	loads, err := kvLoads(c)
	if err != nil {
		return err
	}
	if _, err := cl.Status(c.Context); err != nil {
		return err
	}
	all := loads[len(loads)-1]
	if all.Size <= kv.MaxWatched {
		all.Callers = max(all.Callers, 256)
	}
	defer removeBenchKeys(c, cl, all)
	target := kvload.Stores{Peers: []kv.Store{cl}, Streamed: all.Size > kv.MaxInline}
	bar := progress(c, "measuring", int64(2*len(loads)), false)
	defer func() { _ = bar.Finish() }()
	if err := all.Fill(c.Context, target); err != nil {
		return err
	}
	var results []kvload.Result
	for _, measure := range []func(kvload.Load, context.Context, kvload.Target) (kvload.Result, error){kvload.Load.Put, kvload.Load.Get} {
		for _, load := range loads {
			result, err := measure(load, c.Context, target)
			if err != nil {
				return err
			}
			results = append(results, result)
			_ = bar.Add(1)
		}
	}
	if err := report(c, map[string]any{"results": results}, func(w io.Writer) { writeKVResults(w, results) }); err != nil {
		return err
	}
	return savePlot(c, kvChart(results))
}

// removeBenchKeys also runs after an interrupt. A second one ends the process.
func removeBenchKeys(c *cli.Context, cl *client.Client, load kvload.Load) {
	load.Callers = 256
	err := load.Each(context.WithoutCancel(c.Context), func(ctx context.Context, _, key int) error { return cl.Remove(ctx, load.Key(key)) })
	if err != nil {
		notef(c, "Keys under %s may be left: %s", load.Prefix, harmless(err.Error()))
	}
}

func writeKVResults(w io.Writer, results []kvload.Result) {
	fmt.Fprintln(w, "op\tcallers\tper second\tMB/s\tp50\tp99")
	for _, r := range results {
		rate := humanize.Comma(int64(r.Rate))
		if r.Rate < 100 {
			rate = fmt.Sprintf("%.2f", r.Rate)
		}
		fmt.Fprintf(w, "%s\t%d\t%s\t%.1f\t%v\t%v\n", r.Op, r.Callers, rate, r.Rate*float64(r.Size)/1e6, kvload.Round(r.P50), kvload.Round(r.P99))
	}
}

// kvChart takes the results of all puts, and then those of all gets.
func kvChart(results []kvload.Result) chart.Chart {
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
