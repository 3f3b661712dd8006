package cache

import (
	"net/url"
	"slices"
	"strings"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/guid"
)

// selector picks objects for a purge, a listing or a pin.
type selector struct {
	All bool `json:"all,omitempty"`
	// Keys are for a purge alone.
	Keys []guid.ID `json:"keys,omitempty"`
	// Names are those of nameOf, and Prefixes those of plainURL.
	Names    []string `json:"names,omitempty"`
	Prefixes []string `json:"prefixes,omitempty"`
}

// plainURL spells a URL without its scheme and escapes, as people may or may not.
func plainURL(address string) string {
	address = withoutScheme(address)
	if plain, err := url.PathUnescape(address); err == nil {
		return plain
	}
	return address
}

// nameOf is the same for all URLs of one file.
func nameOf(address string) string {
	switch image := origin.ImageOf(address); {
	case image.Digest != "":
		return plainURL(image.Registry) + " " + image.Digest
	case image.IsTag():
		address, _, _ = strings.Cut(address, "?")
	}
	return plainURL(address)
}

// matcher also takes a URL as a listing shows it.
func (s *selector) matcher() func(*objects.Head) bool {
	names := make(map[string]bool, len(s.Names))
	redacted := false
	for _, name := range s.Names {
		names[name] = true
		redacted = redacted || strings.Contains(name, "...")
	}
	return func(h *objects.Head) bool {
		if s.All || len(names) > 0 && (names[nameOf(h.URL)] || redacted && names[nameOf(origin.Redacted(h.URL))]) {
			return true
		}
		if len(s.Prefixes) == 0 {
			return false
		}
		address := plainURL(h.URL)
		return slices.ContainsFunc(s.Prefixes, func(prefix string) bool { return strings.HasPrefix(address, prefix) })
	}
}

// asPrefix takes a final * for the word that text is a prefix.
func asPrefix(text string, prefix bool) (string, bool) {
	text, starred := strings.CutSuffix(strings.Trim(text, pasted), "*")
	return text, prefix || starred
}

// prefix returns the start of all URLs that a place stands for, as a prefix.
// That of an image is its repository.
func (p place) prefix() string {
	if p.image {
		return plainURL(origin.ImageOf(p.url).Repository) + "/"
	}
	return plainURL(p.url)
}
