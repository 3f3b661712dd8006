package ecosystem

import (
	"regexp"
	"strings"
	"sync"
)

// HuggingFace is the tool of the Hugging Face Hub's file URLs.
const HuggingFace = "huggingface"

var hubCommit = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`/resolve/[0-9a-f]{40}/`)
})

var huggingFace = ecosystem{
	tool:    HuggingFace,
	known:   map[string][]string{"huggingface": {"https://huggingface.co"}},
	headers: []string{"X-Amzn-Trace-Id"},
	kind: func(n name) Kind {
		switch {
		case !strings.Contains(n.path, "/resolve/"), n.endsIn(".html", ".htm"):
			return Unknown
		case hubCommit().MatchString(n.path):
			return Fixed
		}
		return File
	},
}

// DescribesTarget reports whether a header of a redirect tells clients about the
// file that it leads to. The Hub names the commit and the hash only there.
func DescribesTarget(header string) bool {
	return header == "X-Repo-Commit" || strings.HasPrefix(header, "X-Linked-") || strings.HasPrefix(header, "X-Checksum-")
}
