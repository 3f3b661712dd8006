package ecosystem

import (
	"regexp"
	"strings"
)

// Go is the tool of module proxies.
const Go = "go"

var (
	// The .info of a version with a suffix may be that of a branch with such a name.
	goVersion = regexp.MustCompile(`/@v/v\d+\.\d+\.\d+([^/]*\.(zip|mod)|\.info)$`)
	goTile    = regexp.MustCompile(`/tile/\d+/(\d+|data)/(x\d{3}/)*\d{3}(\.p/\d+)?$`)
)

// The checksum database fixes each module version, and its own tiles.
var golang = ecosystem{
	tool:  Go,
	known: map[string][]string{"go": {"https://proxy.golang.org", "https://sum.golang.org"}},
	kind: func(n name) Kind {
		versioned := strings.Contains(n.path, "/@v/")
		switch {
		case versioned && goVersion.MatchString(n.path), strings.Contains(n.path, "/tile/") && goTile.MatchString(n.path):
			return Fixed
		case versioned, n.base == "@latest":
			return Index
		}
		return Unknown
	},
}

// ChecksumDatabase reads a path by which go asks its proxy for a checksum
// database. The public proxy serves none, so a mirror goes to the host itself.
func ChecksumDatabase(path string) (host, rest string, ok bool) {
	path, ok = strings.CutPrefix(path, "/sumdb/")
	host, _, _ = strings.Cut(path, "/")
	return host, path[len(host):], ok
}
