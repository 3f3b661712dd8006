package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// completeWord starts the lines that shells send. The library's own completion
// runs the command for real once "--" is on the line; this never runs any.
const completeWord = "__complete"

// Where nothing is offered, each shell falls back to file names.
var completionScripts = map[string]string{
	"bash": `_peer() {
	local IFS=$'\n'
	COMPREPLY=($("$1" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _peer peer
`,
	"zsh": `#compdef peer
_peer() {
	local -a found
	found=(${(f)"$(${words[1]} __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
	if (( $#found )); then compadd -a found; else _files; fi
}
compdef _peer peer
`,
	"fish": `function __peer_complete
	set -l words (commandline -opc)
	set -l last (commandline -ct)
	$words[1] __complete $words[2..] "$last" 2>/dev/null
end
complete -c peer -f -n 'count (__peer_complete) >/dev/null' -a '(__peer_complete)'
`,
}

func completionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", ArgsUsage: "SHELL",
		Usage:       "print the Tab completion script for bash, zsh or fish",
		Description: "In ~/.bashrc: source <(peer completion bash)",
		Action: func(c *cli.Context) error {
			script, ok := completionScripts[c.Args().First()]
			if !ok {
				return usageErrorf("there is no script for %q; choose bash, zsh or fish", c.Args().First())
			}
			_, err := fmt.Fprint(c.App.Writer, script)
			return err
		},
	}
}

// complete returns what the last of words may grow into.
func complete(top []*cli.Command, words []string) []string {
	if len(words) == 0 {
		words = []string{""}
	}
	last := words[len(words)-1]
	var choices []string
	switch l := scanLine(top, words[:len(words)-1]); {
	case l.literal || l.open != "":
	case strings.HasPrefix(last, "-") && len(l.path) > 0:
		for _, name := range append(flagNames(l.command().Flags), "help") {
			choices = append(choices, "--"+name)
		}
	case len(l.args) == 0:
		choices = commandNames(l.below)
	}
	return slices.DeleteFunc(choices, func(s string) bool { return !strings.HasPrefix(s, last) })
}
