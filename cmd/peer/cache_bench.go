package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/bench/caches"
	"github.com/kringle/kringle/bench/chart"
)

func cacheBenches() []*cli.Command {
	return []*cli.Command{{
		Name: "cache", Usage: "replay a Zipf workload on a ring, one central cache and separate caches",
		Flags: []cli.Flag{
			rangeFlag("nodes", "`N` peers", 8, 1, 64),
			rangeFlag("objects", "`N` objects of 1 to 64 KiB", 4000, 1, 1_000_000),
			rangeFlag("requests", "measure `N` requests, after as many to warm up", 8000, 1, 10_000_000),
			rangeFlag("percent", "all caches together hold `N` in 100 of the objects' bytes", 25, 1, 1000),
			&cli.Float64Flag{Name: "skew", Value: 0.8, Usage: "the Zipf exponent `A`"},
			&cli.Uint64Flag{Name: "seed", Value: 1, Usage: "the same `S` gives the same requests"},
			plotFlag(), jsonFlag(),
		},
		Action: benchCache,
	}, {
		Name: "hits", Usage: "time cache hits with wrk, beside a bare handler, Squid and Varnish",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "size", Value: cli.NewStringSlice("1KiB,100KiB,10MiB"), Usage: "objects of `SIZE`; may be a list"},
			rangeFlag("connections", "keep `N` requests under way", 32, 1, 1000),
			rangeFlag("seconds", "each run takes `N` seconds", 2, 1, 600),
			rangeFlag("rounds", "take the median of `N` runs", 3, 1, 100),
			plotFlag(), jsonFlag(),
		},
		Action: benchHits,
	}}
}

func benchCache(c *cli.Context) error {
	if skew := c.Float64("skew"); !(skew >= 0 && skew <= 4) {
		return usageErrorf("--skew is %v; give 0 to 4", skew)
	}
	r, err := caches.Replay(c.Context, caches.Workload{
		Peers: c.Int("nodes"), Objects: c.Int("objects"), Requests: c.Int("requests"), Percent: c.Int("percent"),
		Skew: c.Float64("skew"), Seed: c.Uint64("seed"), Progress: progressWriter(c),
	})
	if err != nil {
		return err
	}
	layouts := []string{"one central cache", "a ring of " + strconv.Itoa(r.Peers), counted(r.Peers, "separate cache")}
	percents := []float64{100 * r.Central, 100 * r.Ring, 100 * r.Separate}
	err = report(c, r, func(w io.Writer) {
		fmt.Fprintln(w, "THE SAME ROOM AS\tHIT RATIO")
		for i, layout := range layouts {
			fmt.Fprintf(w, "%s\t%.1f%%\n", layout, percents[i])
		}
	})
	if err != nil {
		return err
	}
	return savePlot(c, chart.Chart{
		Title: "Hit ratio with the same room in all", YLabel: "% of requests",
		Groups: layouts, Series: []chart.Series{{Name: fmt.Sprintf("Zipf %v", r.Skew), Y: percents}},
	})
}

func benchHits(c *cli.Context) error {
	race := caches.Race{Connections: c.Int("connections"), Seconds: c.Int("seconds"), Rounds: c.Int("rounds"), Progress: progressWriter(c)}
	plot := chart.Chart{Title: "Cache hits under wrk", YLabel: "% of the bare handler's rate"}
	for _, word := range listFlag(c, "size") {
		size, err := parseSize(word)
		if err != nil || size > caches.MaxObject {
			return usageErrorf("--size has %q; give sizes up to 10MiB", word)
		}
		race.Sizes, plot.Groups = append(race.Sizes, int64(size)), append(plot.Groups, humanize.IBytes(size))
	}
	r, err := race.Run(c.Context)
	if err != nil {
		return err
	}
	if len(r.Absent) > 0 {
		notef(c, "Not on PATH, so left out: %s.", strings.Join(r.Absent, ", "))
	}
	err = report(c, r, func(w io.Writer) {
		row := func(name, format string, values []float64) {
			fmt.Fprint(w, name)
			for _, v := range values {
				fmt.Fprintf(w, "\t"+format, v)
			}
			fmt.Fprintln(w)
		}
		fmt.Fprintln(w, "REQUESTS A SECOND\t"+strings.Join(plot.Groups, "\t"))
		for _, s := range r.Speeds {
			row(s.Server, "%.0f", s.Rates)
		}
		row("One hit from another peer", "%.2f ms", r.PeerHitMillis)
	})
	if err != nil {
		return err
	}
	for _, s := range r.Speeds[1:] {
		series := chart.Series{Name: s.Server}
		for i, rate := range s.Rates {
			series.Y = append(series.Y, 100*rate/r.Speeds[0].Rates[i])
		}
		plot.Series = append(plot.Series, series)
	}
	return savePlot(c, plot)
}
