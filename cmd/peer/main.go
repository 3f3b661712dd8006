// Command peer runs a Kringle peer, and talks to one that is running.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/internal/job"
)

// The headings under which help lists commands.
const (
	groupRing     = "Ring"
	groupKeys     = "Keys"
	groupChannels = "Channels"
	groupData     = "Safekeeping"
	groupTools    = "Tools"
)

// commands builds the top-level commands. Flags hold their values, so each run
// gets new ones.
func commands() []*cli.Command {
	return slices.Concat(
		[]*cli.Command{upCommand(), testnetCommand(), lockCommand(), holdCommand(), txnCommand(), tokenCommand(), recoverCommand(), replicasCommand()},
		statusCommands(), memberCommands(), networkCommands(),
		keyCommands(), []*cli.Command{listCommand(), watchCommand(), leaseCommand(), locksCommand()},
		exportCommands(), multicastCommands(), cacheCommands(),
		[]*cli.Command{coordCommand(), benchCommand(), completionCommand(), versionCommand()},
	)
}

func main() {
	job.Supervise()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run carries out one command line and returns its exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	app := newApp(commands())
	app.Reader, app.Writer, app.ErrWriter = stdin, stdout, stderr
	return runApp(ctx, app, args)
}

func runApp(ctx context.Context, app *cli.App, args []string) int {
	if len(args) > 0 && args[0] == completeWord {
		for _, word := range complete(app.Commands, args[1:]) {
			fmt.Fprintln(app.Writer, word)
		}
		return exitDone
	}
	line, err := parseLine(app.Commands, args)
	if err == nil {
		err = line.cleanValues()
	}
	if err == nil {
		err = app.RunContext(context.WithValue(ctx, typedKey{}, line.flags), line.ordered())
	}
	return explain(app.ErrWriter, line.name(), err)
}

func newApp(commands []*cli.Command) *cli.App {
	app := &cli.App{
		Name:      "peer",
		Usage:     "one replicated key-value store and one download cache, on any set of machines",
		UsageText: "peer COMMAND [ARGUMENTS] [FLAGS]",
		Description: "Try it: peer testnet\n" +
			"For real: run \"peer up\" and \"peer invite\" here, then \"peer up --join TICKET\" on other machines.",
		Commands:                  commands,
		HideHelpCommand:           true,
		DisableSliceFlagSeparator: true,
		OnUsageError:              onUsageError,
		// The default exits on the spot, which skips deferred calls.
		ExitErrHandler: func(*cli.Context, error) {},
	}
	slices.SortFunc(app.Commands, func(a, b *cli.Command) int { return strings.Compare(a.Name, b.Name) })
	for _, cmd := range app.Commands {
		if cmd.Category == "" {
			cmd.Category = groupTools
		}
		prepare(cmd)
	}
	return app
}

// prepare gives a command and those below it what all commands share.
func prepare(cmd *cli.Command) {
	// Or "peer get h" would show help.
	cmd.HideHelpCommand = true
	cmd.OnUsageError = onUsageError
	cmd.Flags = append(cmd.Flags, dataFlag())
	if action := cmd.Action; action != nil {
		cmd.Action = func(c *cli.Context) error {
			if err := checkArgs(c); err != nil {
				return err
			}
			return action(c)
		}
	}
	for _, sub := range cmd.Subcommands {
		prepare(sub)
	}
}

func onUsageError(_ *cli.Context, err error, _ bool) error { return usageError{err} }
