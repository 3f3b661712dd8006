package ecosystem

import (
	"regexp"
	"strings"
	"sync"
)

// Nix is the tool of binary caches.
const Nix = "nix"

// An archive is named by its hash. Its narinfo may gain signatures, or go.
var nixArchive = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`/nar/[0-9a-z]{52}\.nar(\.\w+)?$`)
})

var nix = ecosystem{
	tool:  Nix,
	known: map[string][]string{"nix": {"https://cache.nixos.org"}},
	kind: func(n name) Kind {
		switch {
		case strings.Contains(n.path, "/nar/") && nixArchive().MatchString(n.path):
			return Fixed
		case n.endsIn(".narinfo"), n.base == "nix-cache-info":
			return Index
		}
		return Unknown
	},
}
