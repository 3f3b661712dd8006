package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

func watchCommand() *cli.Command {
	return &cli.Command{
		Name: "watch", ArgsUsage: "[KEY]", Category: groupKeys, Action: connected(watch),
		Usage: "print the changes to a key as they happen",
		Flags: clientFlags(
			boolFlag("prefix", "watch all keys that start with KEY"),
			boolFlag("initial", "first print the keys that exist, and then the line \"watching\""),
			&cli.StringFlag{Name: "since", Usage: "resume after the event that had `TOKEN`"},
			boolFlag("tokens", "start each line with its event's token, which JSON always has")),
	}
}

func watch(c *cli.Context, cl *client.Client) error {
	key, err := keyArg(c)
	if err != nil && (key != c.Args().First() || !c.Bool("prefix")) {
		return err
	}
	o := kv.WatchOptions{Prefix: c.Bool("prefix"), Initial: c.Bool("initial"), Since: strings.Trim(c.String("since"), " \t\r\n\"'"), Progress: true}
	// A token that a script has lost must not pass for "from now on".
	if typed(c, "since") && o.Since == "" && !o.Initial {
		return usageErrorf("--since is empty; give an event's token, or add --initial to start with the keys that exist")
	}
	var last string
	for e, err := range cl.WatchWith(c.Context, key, o) {
		if err == nil {
			err = printEvent(c, e)
		}
		if err != nil {
			if last != "" {
				notef(c, "To go on from here, add: --since %s", harmless(last))
			}
			return unlessInterrupted(c, asUsage(err))
		}
		last = e.Token
	}
	return nil
}

func printEvent(c *cli.Context, e kv.Event) error {
	if e.Kind == kv.Watching {
		notef(c, "Watching; Ctrl-C stops.")
	}
	change := e.Kind != kv.Watching && e.Kind != kv.Progress
	if !change && !c.Bool("tokens") && (e.Kind != kv.Watching || !c.Bool("initial")) {
		return nil
	}
	return report(c, rpc.ChangeOf(e), func(w io.Writer) {
		if c.Bool("tokens") {
			fmt.Fprint(w, harmless(e.Token), " ")
		}
		fmt.Fprintln(w, describeChange(e))
	})
}

func describeChange(e kv.Event) string {
	switch e.Kind {
	case kv.Gap:
		return "gap (changes may have been missed; read the keys again)"
	case kv.Written, kv.Present:
		return fmt.Sprintf("%s %s %d %s", e.Kind, oneWord(e.Key), e.Version, describeValue(e.Value, e.Size))
	case kv.Removed, kv.Expired:
		return fmt.Sprintf("%s %s %d", e.Kind, oneWord(e.Key), e.Version)
	}
	return e.Kind.String()
}

// unlessInterrupted is for commands whose usual end is Ctrl-C.
func unlessInterrupted(c *cli.Context, err error) error {
	if c.Err() != nil {
		return nil
	}
	return err
}
