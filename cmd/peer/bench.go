package main

import (
	"io"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/bench/chart"
)

// benches builds the subcommands of "peer bench".
var benches []func() *cli.Command

// registerBench adds an experiment. Each one's file calls it from init.
func registerBench(build func() *cli.Command) { benches = append(benches, build) }

func init() {
	register(func() *cli.Command {
		cmd := &cli.Command{Name: "bench", Usage: "run an experiment"}
		for _, build := range benches {
			cmd.Subcommands = append(cmd.Subcommands, build())
		}
		return cmd
	})
}

// plotFlag refuses a file that cannot be drawn before the experiment runs.
func plotFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "plot", Usage: "draw the result in `FILE`, .svg or .png", TakesFile: true,
		Action: func(_ *cli.Context, path string) error {
			if err := chart.CheckPath(path); err != nil {
				return usageError{err}
			}
			return nil
		},
	}
}

// savePlot draws a chart if --plot asks for one.
func savePlot(c *cli.Context, plot chart.Chart) error {
	if path := c.String("plot"); path != "" {
		return plot.Save(path)
	}
	return nil
}

// progressWriter is where an experiment may draw progress bars, or nil.
func progressWriter(c *cli.Context) io.Writer {
	if isTerminal(c.App.ErrWriter) {
		return c.App.ErrWriter
	}
	return nil
}
