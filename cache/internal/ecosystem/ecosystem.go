// Package ecosystem is what the cache knows about package managers: which names
// never change, which links to rewrite and which headers are harmless. Each has
// a file of its own.
package ecosystem

import (
	"maps"
	"net/http"
	"slices"
	"strings"
)

// Kind is what a URL names.
type Kind uint8

const (
	// Unknown is any URL that no ecosystem claims.
	Unknown Kind = iota
	// Index lists or signs other files, and changes together with them.
	Index
	// File is a download that its publisher may replace.
	File
	// Fixed never changes, by a digest in its name or its ecosystem's promise.
	Fixed
)

// Download reports whether the URL names a file, and so never a web page.
func (k Kind) Download() bool { return k >= File }

// name is a URL, split once for all ecosystems.
type name struct{ host, path, base string }

func (n name) endsIn(suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(s string) bool { return strings.HasSuffix(n.base, s) })
}

// Document is a response, with the request that it answers.
type Document struct {
	// Tool is the mirror's, if it has one. Path is the URL's below the mirror.
	Tool, Path string
	Request    http.Header
	// Type is the media type, without parameters.
	Type string
}

// Links says where a document names other files.
type Links struct {
	// Field is the JSON field that holds them. Without one, they are HTML's.
	Field string
	// Relative asks for links that name no host, as they go into a lock file.
	Relative bool
}

type ecosystem struct {
	tool string
	// known gives each well-known name its upstream, and then its second hosts.
	known map[string][]string
	// agents start the User-Agent of its clients.
	agents []string
	// headers are sent by its clients, and neither name a user nor steer an answer.
	headers []string
	kind    func(name) Kind
	links   func(Document) (Links, bool)
}

// all is in the order in which they may claim a name.
var all = []*ecosystem{&huggingFace, &apt, &npm, &golang, &python, &cargo, &maven, &conda, &nix, &images, &others}

// KindOf classifies an absolute URL. A query may choose the content, so no
// promise holds with one.
func KindOf(address string) Kind {
	address, query, _ := strings.Cut(address, "?")
	_, rest, _ := strings.Cut(address, "://")
	host, _, _ := strings.Cut(rest, "/")
	n := name{host, rest[len(host):], rest[strings.LastIndexByte(rest, '/')+1:]}
	for _, e := range all {
		if e.kind == nil {
			continue
		}
		switch kind := e.kind(n); {
		case kind == Fixed && query != "":
			return File
		case kind != Unknown:
			return kind
		}
	}
	return Unknown
}

// LinksOf reports whether a mirror should rewrite a document's links. All else
// is left alone, as it may have a checksum.
func LinksOf(d Document) (Links, bool) {
	for _, e := range all {
		if e.links == nil {
			continue
		}
		if links, ok := e.links(d); ok {
			return links, true
		}
	}
	return Links{}, false
}

// IsClient reports whether a request comes from a package manager.
func IsClient(h http.Header) bool {
	return slices.ContainsFunc(all, func(e *ecosystem) bool { return sentBy(h, e.agents) })
}

func sentBy(h http.Header, agents []string) bool {
	agent := h.Get("User-Agent")
	return slices.ContainsFunc(agents, func(prefix string) bool { return strings.HasPrefix(agent, prefix) })
}

var harmless = func() map[string]bool {
	names := map[string]bool{}
	for _, e := range all {
		for _, header := range e.headers {
			names[header] = true
		}
	}
	return names
}()

// Harmless reports whether a request header is one that common clients send, and
// that neither identifies a user nor steers what an origin puts in a page.
func Harmless(header string) bool {
	return harmless[header] || strings.HasPrefix(header, "Pacote-") || strings.HasPrefix(header, "Sec-Fetch-")
}

// Known returns the tool of a well-known name, and its upstream followed by its
// second hosts.
func Known(name string) (tool string, hosts []string) {
	for _, e := range all {
		if hosts, ok := e.known[name]; ok {
			return e.tool, hosts
		}
	}
	return "", nil
}

// KnownAt is Known for the name whose upstream this is.
func KnownAt(upstream string) (tool string, hosts []string) {
	for _, e := range all {
		for _, hosts := range e.known {
			if hosts[0] == upstream {
				return e.tool, hosts
			}
		}
	}
	return "", nil
}

// Names lists the well-known names.
func Names() (names []string) {
	for _, e := range all {
		names = slices.AppendSeq(names, maps.Keys(e.known))
	}
	slices.Sort(names)
	return names
}

// Tools lists the kinds of client that a mirror can be meant for.
func Tools() (tools []string) {
	for _, e := range all {
		if e.tool != "" {
			tools = append(tools, e.tool)
		}
	}
	slices.Sort(tools)
	return tools
}
