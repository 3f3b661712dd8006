package main

import (
	"crypto/rand"
	"slices"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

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

func kvBench() *cli.Command {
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
}

// kvLoads returns one load for each number of callers, the most last.
func kvLoads(c *cli.Context) (loads []kvload.Load, err error) {
	size, err := parseSize(c.String("size"))
	if err != nil {
		return nil, usageErrorf("--size: %v", err)
	}
	if size > maxBenchValue {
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
	bar := progress(c, "measuring", int64(2*len(loads)), false)
	defer func() { _ = bar.Finish() }()
	return kvload.Series{
		Loads:    loads,
		Measured: func() { _ = bar.Add(1) },
		Finished: func(results kvload.Report) error {
			if err := report(c, results, results.Write); err != nil {
				return err
			}
			return savePlot(c, results.Chart())
		},
		Left: func(err error) { notef(c, "Keys under %s may be left: %s", loads[0].Prefix, harmless(err.Error())) },
	}.Run(c.Context, cl)
}
