package ecosystem

import (
	"regexp"
	"strings"
	"sync"
)

// Pip is the tool of Python's simple indexes, for pip and uv.
const Pip = "pip"

var (
	pipAgents = []string{"pip/", "uv/", "poetry/", "pdm/"}
	// PyPI names each file's folder by its BLAKE2 hash. Other indexes let a wheel be replaced.
	hashedWheel = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`/packages/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}/[^/]+$`)
	})
)

var python = ecosystem{
	tool:   Pip,
	known:  map[string][]string{"pypi": {"https://pypi.org", "https://files.pythonhosted.org"}},
	agents: pipAgents,
	kind: func(n name) Kind {
		switch {
		case strings.Contains(n.path, "/packages/") && hashedWheel().MatchString(n.path):
			return Fixed
		case n.endsIn(".whl", ".whl.metadata"):
			return File
		case n.base == "" && strings.Contains(n.path, "/simple/"):
			return Index
		}
		return Unknown
	},
	links: func(d Document) (Links, bool) {
		switch d.Type {
		case "application/vnd.pypi.simple.v1+json":
			return Links{Field: "url"}, true
		case "application/vnd.pypi.simple.v1+html":
			return Links{}, true
		case "text/html":
			index := strings.Contains(d.Path, "/simple/") && strings.HasSuffix(d.Path, "/")
			return Links{}, index || d.Tool == Pip || sentBy(d.Request, pipAgents)
		}
		return Links{}, false
	},
}
