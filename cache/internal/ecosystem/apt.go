package ecosystem

import (
	"regexp"
	"strings"
)

// Apt is the tool of Debian's repositories.
const Apt = "apt"

var byHash = regexp.MustCompile(`/by-hash/(MD5Sum|SHA\d+)/[0-9a-f]+$`)

// Debian never reuses a package's name, but a team's own repository does.
var apt = ecosystem{
	tool: Apt,
	known: map[string][]string{
		"debian": {"http://deb.debian.org", "http://security.debian.org"},
		"ubuntu": {"http://archive.ubuntu.com", "http://security.ubuntu.com", "http://ports.ubuntu.com"},
	},
	agents: []string{"Debian APT"},
	kind: func(n name) Kind {
		stem, _, _ := strings.Cut(n.base, ".")
		switch {
		case strings.Contains(n.path, "/by-hash/") && byHash.MatchString(n.path):
			return Fixed
		case n.endsIn(".deb", ".udeb", ".ddeb"):
			return File
		case stem == "InRelease", stem == "Release", stem == "Packages", stem == "Sources":
			return Index
		}
		return Unknown
	},
}

// DigestOf returns the digest that a URL names its content by, or "".
func DigestOf(address string) string {
	for _, algorithm := range []string{"SHA256", "SHA512"} {
		if _, sum, ok := strings.Cut(address, "/by-hash/"+algorithm+"/"); ok {
			return strings.ToLower(algorithm) + ":" + sum
		}
	}
	return ""
}
