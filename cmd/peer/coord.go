package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/trial"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet/simcoord"
)

func coordCommand() *cli.Command {
	return &cli.Command{
		Name: "coord", Usage: "run elections, synchronizers, snapshots and agreement",
		Subcommands: []*cli.Command{{
			Name: "list", Usage: "list the algorithms", Flags: []cli.Flag{jsonFlag()}, Action: coordList,
		}, {
			Name: "run", Usage: "run an algorithm, check its properties and show its cost", ArgsUsage: "NAME",
			Description: "It runs in the simulator, where a seed replays exactly, or with --live on the running ring.\n" +
				"It exits 1 if a property fails. An ID is a number, the start of a live peer's GUID, highest or lowest.",
			Flags: clientFlags(coordFlags()...), Action: coordRun,
		}},
	}
}

func coordService() service {
	return service{
		Name: "coord",
		Start: func(_ *cli.Context, p *running) error {
			p.API.HandleCoord(p.Node.Coordinate)
			return nil
		},
		Demo: func(d *demo) error {
			d.Try(d.Peer(1)+" coord run bully --live", "an election across the ring")
			return nil
		},
	}
}

func coordFlags() []cli.Flag {
	return []cli.Flag{
		&cli.IntFlag{Name: "nodes", Aliases: []string{"n"}, Usage: "simulate `N` processes", DefaultText: "8"},
		&cli.Uint64Flag{Name: "seed", Value: 1, Usage: "draw every choice from the seed `S`"},
		&cli.StringFlag{Name: "topology", Usage: "connect them as a `GRAPH`: ring, line, star, tree, grid, random or complete", DefaultText: "the algorithm's, or random"},
		&cli.StringFlag{Name: "ids", Usage: "their `ORDER` round the ring: random, worst, sorted, or a list such as 3,7,5", DefaultText: "random; sorted if live"},
		&cli.StringFlag{Name: "initiator", Usage: "the `IDs` that start, or all", DefaultText: "all in an election, or else the first"},
		&cli.StringFlag{Name: "synchronizer", Usage: "run a synchronous algorithm under `NAME`: abd, alpha, beta or gamma", DefaultText: "lock-step; alpha if live"},
		&cli.DurationFlag{Name: "delay", Usage: "δ, the `BOUND` on a message's delay", DefaultText: "10ms; 250ms if live"},
		&cli.StringSliceFlag{Name: "crash", Usage: "`ID@STEP` crashes ID once it has sent or received STEP messages"},
		&cli.IntFlag{Name: "traitors", Usage: "make `M` processes lie, in byzantine or commit-reveal", DefaultText: "1 in byzantine if n > 3, or else 0"},
		&cli.StringFlag{Name: "lie", Usage: "`HOW` they lie: contradict, split, erratic or silent", DefaultText: "contradict; split if the commander lies"},
		&cli.Float64Flag{Name: "loss", Usage: "lose this `SHARE` of the messages, such as 0.05 or 5%"},
		&cli.Float64Flag{Name: "late", Usage: "delay this `SHARE` of the messages by up to 10δ"},
		&cli.Float64Flag{Name: "drift", Usage: "let clocks run fast or slow by up to this `FRACTION`"},
		boolFlag("naive", "in snapshot, ignore the tokens in flight"),
		boolFlag("trace", "print each message"),
		&cli.StringFlag{Name: "diagram", TakesFile: true, Usage: "draw a space-time diagram in `F.svg`"},
		boolFlag("live", "use the running ring, one process on each peer"),
		&cli.DurationFlag{Name: "timeout", Usage: "end a live run after `D`", DefaultText: "1m"},
	}
}

func coordList(c *cli.Context) error {
	all := trial.Algorithms()
	return report(c, all, func(w io.Writer) {
		for _, a := range all {
			fmt.Fprintf(w, "%s\t%s\t%s\n", a.Name, a.Summary, a.Cost)
		}
	})
}

func coordSpec(c *cli.Context) trial.Spec {
	spec := trial.Spec{
		Algorithm: c.Args().First(), Nodes: c.Int("nodes"), Seed: c.Uint64("seed"),
		Topology: coord.Topology(strings.ToLower(c.String("topology"))), IDs: c.String("ids"),
		Initiator: c.String("initiator"), Synchronizer: c.String("synchronizer"), Delay: c.Duration("delay"),
		Crashes: c.StringSlice("crash"), Lie: trial.Lie(strings.ToLower(c.String("lie"))),
		Loss: c.Float64("loss"), Late: c.Float64("late"), Drift: c.Float64("drift"), Naive: c.Bool("naive"),
		Trace: c.Bool("trace") || c.IsSet("diagram"), Timeout: c.Duration("timeout"),
	}
	if c.IsSet("traitors") {
		spec.Traitors = new(c.Int("traitors"))
	}
	return spec
}

func coordRun(c *cli.Context) error {
	if c.IsSet("nodes") && c.Int("nodes") < 1 {
		return usageErrorf("--nodes must be at least 1")
	}
	if ext := filepath.Ext(c.String("diagram")); ext != "" && !strings.EqualFold(ext, ".svg") {
		return usageErrorf("a diagram is SVG, so its file cannot end in %q; end it in .svg", ext)
	}
	run := simulateCoord
	if c.Bool("live") {
		run = conductCoord
	}
	r, err := run(c, coordSpec(c))
	if err != nil {
		return err
	}
	// The report is worth having even if the diagram cannot be drawn.
	drawErr := drawCoord(c, r)
	if !c.Bool("trace") {
		r.Trace = nil
	}
	err = report(c, r, func(w io.Writer) {
		for _, e := range r.Trace {
			fmt.Fprintln(w, harmless(e.String()))
		}
		if len(r.Trace) > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprint(w, harmless(r.String()))
	})
	if err = cmp.Or(err, drawErr); err == nil && !r.OK {
		return exitStatus(exitError)
	}
	return err
}

func simulateCoord(c *cli.Context, spec trial.Spec) (*trial.Report, error) {
	r, err := simcoord.Run(c.Context, spec)
	if err != nil && c.Err() == nil {
		return nil, usageError{err}
	}
	return r, err
}

func conductCoord(c *cli.Context, spec trial.Spec) (*trial.Report, error) {
	cl, err := connect(c)
	if err != nil {
		return nil, err
	}
	defer cl.Close()
	for r, err := range client.Lines[*trial.Report](c.Context, cl, http.MethodPost, "/v1/coord/runs", spec) {
		if errors.Is(err, kv.ErrInvalid) {
			err = usageError{err}
		}
		return r, err
	}
	return nil, errors.New("the peer ended the run without a report")
}

func drawCoord(c *cli.Context, r *trial.Report) error {
	if !c.IsSet("diagram") {
		return nil
	}
	svg, err := r.Diagram()
	if err != nil {
		return err
	}
	return os.WriteFile(c.String("diagram"), svg, 0o644)
}
