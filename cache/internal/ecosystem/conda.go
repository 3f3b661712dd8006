package ecosystem

import "strings"

// Conda is the tool of conda's channels.
const Conda = "conda"

// A channel may replace a package, and patches its index at any time.
var conda = ecosystem{
	tool:   Conda,
	known:  map[string][]string{"conda": {"https://conda.anaconda.org"}},
	agents: []string{"conda/", "mamba/", "micromamba/", "libmamba/", "pixi/"},
	kind: func(n name) Kind {
		switch {
		case n.endsIn(".conda"):
			return File
		case strings.Contains(n.base, "repodata"):
			return Index
		}
		return Unknown
	},
}
