package ecosystem

import "strings"

// others is what plain downloads and all clients have in common.
var others = ecosystem{
	agents: []string{"libdnf", "Apk-Tools/", "pacman/"},
	headers: []string{
		"Accept", "Accept-Charset", "Accept-Encoding", "Accept-Language", "Cache-Control", "Pragma", "User-Agent", "Via",
		"Dnt", "Priority", "Upgrade-Insecure-Requests", "Traceparent", "Tracestate", "X-Request-Id",
	},
	kind: func(n name) Kind {
		switch {
		case n.endsIn(".gpg", ".asc", ".sig", ".md5", ".sha1", ".sha256", ".sha512"), strings.Contains(n.base, "SUMS"), n.base == "repomd.xml":
			return Index
		case n.endsIn(".rpm", ".apk", ".zip", ".tar", ".tgz", ".gz", ".xz", ".bz2", ".zst", ".7z", ".iso", ".img", ".bin", ".exe", ".msi", ".dmg"):
			return File
		}
		return Unknown
	},
}
