package main

import (
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"
)

// line is a command line, sorted. The library takes a flag that follows an
// argument for another argument, so it gets the parts in the order it needs.
type line struct {
	path        []*cli.Command
	flags, args []string
	// variables are the flags that the environment gives.
	variables []string
	help      bool
	// literal tells that "--" was seen, and open is a last flag without its value.
	literal bool
	open    string
	// below are the commands that may follow the path.
	below []*cli.Command
}

func scanLine(top []*cli.Command, words []string) line {
	l := line{below: top}
	for _, word := range words {
		switch {
		case l.open != "":
			l.flags, l.open = append(l.flags, l.open+"="+word), ""
		case l.literal:
			l.args = append(l.args, word)
		case word == "--":
			l.literal = true
		case word == "-h" || word == "--help" || word == "help" && len(l.path) == 0:
			l.help = true
		case word == "--version" && len(l.path) == 0:
			l.descend("version")
		case isFlag(word) && l.takesValue(word):
			l.open = word
		case isFlag(word):
			l.flags = append(l.flags, word)
		case len(l.args) > 0 || !l.descend(word):
			l.args = append(l.args, word)
		}
	}
	return l
}

// parseLine sorts words, and refuses unknown commands and flags.
func parseLine(top []*cli.Command, words []string) (line, error) {
	l := scanLine(top, words)
	group := len(l.path) == 0 || l.command().Action == nil
	switch {
	case len(l.args) > 0 && len(l.below) > 0 && (group || l.command().ArgsUsage == ""):
		return l, usageErrorf("there is no command %q%s", l.args[0], suggest("", l.args[0], commandNames(l.below)))
	case l.help || len(words) == 0:
		l.help = true
		return l, nil
	case l.open != "":
		return l, usageErrorf("%s needs a value", l.open)
	case group:
		return l, usageErrorf("name a command: %s", strings.Join(commandNames(l.below), ", "))
	}
	for _, word := range l.flags {
		word, _, _ = strings.Cut(word, "=")
		if name := flagName(word); findFlag(l.command().Flags, name) == nil {
			hint := suggest("--", name, flagNames(l.command().Flags))
			if hint == "" && l.command().ArgsUsage != "" {
				hint = `; put "--" before an argument that starts with a dash`
			}
			return l, usageErrorf("there is no flag %q%s", word, hint)
		}
	}
	return l, nil
}

func (l *line) descend(name string) bool {
	i := slices.IndexFunc(l.below, func(c *cli.Command) bool { return c.HasName(name) })
	if i >= 0 {
		l.path, l.below = append(l.path, l.below[i]), l.below[i].Subcommands
	}
	return i >= 0
}

func (l *line) command() *cli.Command { return l.path[len(l.path)-1] }

// name is the command as typed, such as "peer testnet kill".
func (l *line) name() string {
	return strings.Join(append([]string{"peer"}, commandNames(l.path)...), " ")
}

func (l *line) ordered() []string {
	words := strings.Fields(l.name())
	if l.help {
		return append(words, "--help")
	}
	return slices.Concat(words, l.variables, l.flags, []string{"--"}, l.args)
}

// takesValue looks below the path too, as a flag may come before its command.
func (l *line) takesValue(word string) bool {
	queue := slices.Clone(l.below)
	if len(l.path) > 0 {
		queue = []*cli.Command{l.command()}
	}
	for ; len(queue) > 0; queue = append(queue[1:], queue[0].Subcommands...) {
		if f, ok := findFlag(queue[0].Flags, flagName(word)).(cli.DocGenerationFlag); ok {
			return f.TakesValue()
		}
	}
	return false
}

// isFlag leaves "-" and negative numbers to be arguments.
func isFlag(word string) bool {
	_, err := strconv.ParseFloat(word, 64)
	return len(word) > 1 && word[0] == '-' && err != nil
}

func flagName(word string) string { return strings.TrimPrefix(word[1:], "-") }

func findFlag(flags []cli.Flag, name string) cli.Flag {
	for _, f := range flags {
		if slices.Contains(f.Names(), name) {
			return f
		}
	}
	return nil
}

func flagNames(flags []cli.Flag) (names []string) {
	for _, f := range flags {
		if v, ok := f.(cli.VisibleFlag); !ok || v.IsVisible() {
			names = append(names, f.Names()[0])
		}
	}
	return names
}

func commandNames(cmds []*cli.Command) (names []string) {
	for _, c := range cmds {
		names = append(names, c.Name)
	}
	return names
}

// checkArgs holds the arguments to the command's ArgsUsage, in which "[X]" is
// optional and "..." allows any number more.
func checkArgs(c *cli.Context) error {
	names := slices.DeleteFunc(strings.Fields(c.Command.ArgsUsage), func(s string) bool { return s == "--" })
	switch n := c.NArg(); {
	case n < len(names) && !strings.HasPrefix(names[n], "["):
		return usageErrorf("%s is missing", strings.TrimSuffix(names[n], "..."))
	case n > len(names) && !strings.Contains(c.Command.ArgsUsage, "..."):
		// It may be a part of a ticket, so only its start is shown.
		return usageErrorf("one argument too many: %.16q; put quotes around text that has spaces or line breaks", c.Args().Get(len(names)))
	}
	return nil
}

// typedKey finds the flags of the command line in a command's context.
type typedKey struct{}

// typed reports whether a flag is on the command line, not just in the environment.
func typed(c *cli.Context, name string) bool {
	words, _ := c.Context.Value(typedKey{}).([]string)
	return slices.ContainsFunc(words, func(word string) bool {
		word, _, _ = strings.Cut(word, "=")
		return flagName(word) == name
	})
}
