package ecosystem

import (
	"regexp"
	"strings"
)

// Npm is the tool of npm, pnpm, Yarn and Bun.
const Npm = "npm"

var (
	npmAgents  = []string{"npm/", "pnpm/", "yarn/", "Yarn/", "Bun/", "got "} // Yarn 4 names only its HTTP library
	npmTarball = regexp.MustCompile(`/-/(@[^/]+/)?[^/]+\.tgz$`)
	npmPackage = regexp.MustCompile(`^/(@[^/]+/)?[^/]+$`)
)

// npm never lets a version be published twice.
var npm = ecosystem{
	tool:    Npm,
	known:   map[string][]string{"npm": {"https://registry.npmjs.org", "https://registry.yarnpkg.com"}},
	agents:  npmAgents,
	headers: []string{"Npm-Auth-Type", "Npm-Command", "Npm-In-Ci", "Npm-Scope", "Npm-Session"},
	kind: func(n name) Kind {
		if n.endsIn(".tgz") && npmTarball.MatchString(n.path) {
			return Fixed
		}
		return Unknown
	},
	links: func(d Document) (Links, bool) {
		// Yarn 1 copies each link into yarn.lock, and reads a relative one as below its registry.
		links := Links{Field: "tarball", Relative: sentBy(d.Request, []string{"yarn/0.", "yarn/1."})}
		switch {
		case d.Type == "application/vnd.npm.install-v1+json":
			return links, true
		case d.Type != "application/json":
			return links, false
		}
		named := d.Request["Range"] == nil && npmPackage.MatchString(d.Path) && !strings.HasSuffix(d.Path, ".json")
		return links, named || d.Tool == Npm || sentBy(d.Request, npmAgents)
	},
}
