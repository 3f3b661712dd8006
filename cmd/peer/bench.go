package main

import (
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/bench/chart"
)

func benchCommand() *cli.Command {
	return &cli.Command{
		Name: "bench", Usage: "run an experiment",
		Subcommands: slices.Concat([]*cli.Command{kvBench()}, routeBenches(), cacheBenches()),
	}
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

// rangeFlag is a whole number from least to most.
func rangeFlag(name, usage string, preset, least, most int) cli.Flag {
	return &cli.IntFlag{Name: name, Usage: usage, Value: preset, Action: func(_ *cli.Context, n int) error {
		if n < least || n > most {
			return usageErrorf("--%s is %d; give %d to %d", name, n, least, most)
		}
		return nil
	}}
}

// listFlag returns the words of a flag that may be repeated or hold commas.
func listFlag(c *cli.Context, name string) []string {
	return strings.Split(strings.ReplaceAll(strings.Join(c.StringSlice(name), ","), " ", ""), ",")
}
