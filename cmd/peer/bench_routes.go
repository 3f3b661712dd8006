package main

import (
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/bench/chart"
	"github.com/kringle/kringle/bench/routes"
)

// These keep a slip of the finger from taking all memory.
const (
	maxSimulated = 500_000
	maxReal      = 200
)

func routeBenches() []*cli.Command {
	return []*cli.Command{{
		Name: "hops", Usage: "count the hops of lookups in simulated rings",
		Flags: append(simulationFlags("1000", 10_000),
			boolFlag("real", "also count them in a ring of real peers on loopback, of up to 200")),
		Action: benchHops,
	}, {
		Name: "churn", Usage: "measure lookups, or the store, while simulated peers crash and are replaced",
		Flags: append(simulationFlags("1000", 30_000),
			&cli.StringSliceFlag{Name: "median-life", Value: cli.NewStringSlice("42s"), Usage: "half the peers crash within `D`; may be a list"},
			&cli.DurationFlag{Name: "duration", Value: 3 * time.Minute, Usage: "measure for `D` of simulated time"},
			&cli.StringSliceFlag{Name: "replicas", Usage: "run whole peers that keep `R` copies of each key, and get and put in place of lookups; may be a list"},
			&cli.StringSliceFlag{Name: "replace-after", Value: cli.NewStringSlice("30s"), Usage: "with --replicas, replace a crashed peer's replicas after `D`; may be a list"},
			rangeFlag("keys", "with --replicas, store `N` keys of 1 kB for each peer", 10, 1, 1000)),
		Action: benchChurn,
	}, {
		Name: "repair", Usage: "crash many simulated peers at once, and count what repair costs",
		Flags: append(simulationFlags("5000", 200_000),
			&cli.IntFlag{Name: "percent", Value: 10, Usage: "`N` in 100 peers crash"}),
		Action: benchRepair,
	}, {
		Name: "multicast", Usage: "measure the delay, fan-out and losses of channels in simulated rings",
		Flags: append(ringFlags("10000"),
			rangeFlag("channels", "measure `N` channels", 10, 1, 1000),
			rangeFlag("percent", "`N` in 100 peers subscribe to each", 10, 1, 100),
			spanFlag("median-life", "under churn, half the peers crash within `D`", 10*time.Minute),
			spanFlag("duration", "publish under churn for `D` of simulated time", time.Minute)),
		Action: benchMulticast,
	}}
}

func simulationFlags(nodes string, lookups int) []cli.Flag {
	return append(ringFlags(nodes), rangeFlag("lookups", "look up `N` random keys", lookups, 1, 10_000_000))
}

func ringFlags(nodes string) []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "nodes", Value: cli.NewStringSlice(nodes), Usage: "`N` peers; may be a list, as in 1000,10000"},
		&cli.Uint64Flag{Name: "seed", Value: 1, Usage: "the same `S` gives the same output"},
		boolFlag("paper", "use the Pastry paper's settings: random GUIDs, leaf set 16, one entry per slot, nothing remembered"),
		boolFlag("random-guids", "let joiners take any GUID, not one that evens out the load"),
		plotFlag(), jsonFlag(),
	}
}

// simulatedRings reads the flags of ringFlags.
func simulatedRings(c *cli.Context) ([]routes.Ring, error) {
	var rings []routes.Ring
	for _, word := range listFlag(c, "nodes") {
		n, err := strconv.Atoi(word)
		if err != nil || n < 1 || n > maxSimulated {
			return nil, usageErrorf("--nodes has %q; give sizes from 1 to %d, with commas only between them", word, maxSimulated)
		}
		rings = append(rings, routes.Ring{
			Nodes: n, Seed: c.Uint64("seed"), Paper: c.Bool("paper"), RandomGUIDs: c.Bool("random-guids"), Progress: progressWriter(c),
		})
	}
	slices.SortFunc(rings, func(a, b routes.Ring) int { return a.Nodes - b.Nodes })
	return rings, nil
}

// simulate runs an experiment on each ring. Its JSON is one object a line.
func simulate[R any](c *cli.Context, run func(routes.Ring) ([]R, error), write func(io.Writer, []R), draw func([]R) chart.Chart) error {
	rings, err := simulatedRings(c)
	if err != nil {
		return err
	}
	var all []R
	for _, ring := range rings {
		results, err := run(ring)
		if err != nil {
			return err
		}
		all = append(all, results...)
	}
	shown := all[:1]
	if c.Bool("json") {
		shown = all
	}
	for _, result := range shown {
		if err := report(c, result, func(w io.Writer) { write(w, all) }); err != nil {
			return err
		}
	}
	return savePlot(c, draw(all))
}

func benchHops(c *cli.Context) error {
	return simulate(c, func(ring routes.Ring) ([]routes.HopsResult, error) {
		if c.Bool("real") && (ring.Nodes > maxReal || ring.Paper || ring.RandomGUIDs) {
			return nil, usageErrorf("--real runs up to %d peers with their usual settings; try --nodes 64 --real", maxReal)
		}
		result, err := routes.Hops(c.Context, ring, c.Int("lookups"))
		if err == nil && c.Bool("real") {
			result.Real, err = routes.RealHops(c.Context, ring, c.Int("lookups"))
		}
		return []routes.HopsResult{result}, err
	}, routes.WriteHops, routes.HopsChart)
}

// spansFlag reads a list of times, each of at least a second.
func spansFlag(c *cli.Context, name string) (spans []time.Duration, err error) {
	for _, word := range listFlag(c, name) {
		var d span
		if d.Set(word) != nil || time.Duration(d) < time.Second {
			return nil, usageErrorf("--%s has %q; give a time of at least 1s, such as 42s", name, word)
		}
		spans = append(spans, time.Duration(d))
	}
	return spans, nil
}

func benchChurn(c *cli.Context) error {
	lives, err := spansFlag(c, "median-life")
	if err != nil {
		return err
	}
	if d := c.Duration("duration"); d < time.Second {
		return usageErrorf("--duration is %v; give at least 1s", d)
	}
	if c.IsSet("replicas") {
		return benchStoreChurn(c, lives)
	}
	if c.IsSet("replace-after") || c.IsSet("keys") {
		return usageErrorf("--replace-after and --keys are for the store; add --replicas 3")
	}
	return simulate(c, func(ring routes.Ring) (results []routes.ChurnResult, err error) {
		for _, life := range lives {
			result, err := routes.Churn(c.Context, ring, life, c.Duration("duration"), c.Int("lookups"))
			if err != nil {
				return nil, err
			}
			results = append(results, result)
		}
		return results, nil
	}, routes.WriteChurn, routes.ChurnChart)
}

func benchRepair(c *cli.Context) error {
	percent := c.Int("percent")
	if percent < 1 || percent > 99 {
		return usageErrorf("--percent is %d; give 1 to 99", percent)
	}
	return simulate(c, func(ring routes.Ring) ([]routes.FailureResult, error) {
		result, err := routes.Failure(c.Context, ring, float64(percent)/100, c.Int("lookups"))
		return []routes.FailureResult{result}, err
	}, routes.WriteFailure, routes.FailureChart)
}

func benchMulticast(c *cli.Context) error {
	m := routes.Multicast{Channels: c.Int("channels"), Percent: c.Int("percent"), MedianLife: spanOf(c, "median-life"), Duration: spanOf(c, "duration")}
	if m.MedianLife < time.Second || m.Duration < time.Second || m.Duration > time.Hour {
		return usageErrorf("give a --median-life of at least 1s, and a --duration of 1s to 1h")
	}
	return simulate(c, func(ring routes.Ring) ([]routes.MulticastResult, error) {
		result, err := m.Run(c.Context, ring)
		return []routes.MulticastResult{result}, err
	}, routes.WriteMulticast, routes.MulticastChart)
}
