package ecosystem

import "strings"

// Maven is the tool of Maven's repositories, for Gradle too.
const Maven = "maven"

// Central never replaces a release. Other repositories may.
var maven = ecosystem{
	tool:    Maven,
	known:   map[string][]string{"maven": {"https://repo.maven.apache.org/maven2", "https://repo1.maven.org/maven2"}},
	agents:  []string{"Apache-Maven/", "Gradle/"},
	headers: []string{"Cache-Store", "Expires"},
	kind: func(n name) Kind {
		central := n.host == "repo.maven.apache.org" || n.host == "repo1.maven.org"
		switch {
		case strings.HasPrefix(n.base, "maven-metadata.xml"):
			return Index
		case !n.endsIn(".jar", ".war", ".aar", ".pom", ".module"):
			return Unknown
		case central:
			return Fixed
		}
		return File
	},
}
