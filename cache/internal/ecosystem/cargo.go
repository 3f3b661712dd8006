package ecosystem

import (
	"regexp"
	"strings"
)

// Cargo is the tool of sparse indexes of crates.
const Cargo = "cargo"

var (
	cargoAgents   = []string{"cargo/", "cargo "}
	crateDownload = regexp.MustCompile(`/crates/[^/]+/\d+\.\d+\.\d+[^/]*/download$`)
)

// An index may not change the checksum of a crate's version.
var cargo = ecosystem{
	tool:    Cargo,
	known:   map[string][]string{"cargo": {"https://index.crates.io", "https://static.crates.io"}},
	agents:  cargoAgents,
	headers: []string{"Cargo-Protocol"},
	kind: func(n name) Kind {
		if n.endsIn(".crate") || n.base == "download" && crateDownload.MatchString(n.path) {
			return Fixed
		}
		return Unknown
	},
	links: func(d Document) (Links, bool) {
		ours := d.Tool == Cargo || d.Request["Cargo-Protocol"] != nil || sentBy(d.Request, cargoAgents)
		return Links{Field: "dl"}, ours && strings.HasSuffix(d.Path, "/config.json")
	},
}
