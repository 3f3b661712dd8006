package cache

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/kringle/kringle/cache/internal/ecosystem"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/kv"
)

// place is one reading of what a user typed.
type place struct {
	target
	// image says that the URL is a manifest's, and stands for all that it names.
	image bool
}

const dockerHub = "https://registry-1.docker.io"

// places reads a URL or an image in any spelling: the origin's, a mirror's on
// this peer, NAME/PATH, or as docker takes it. The likeliest reading comes first.
func (c *Cache) places(ctx context.Context, text string) ([]place, error) {
	text = strings.Trim(text, pasted)
	c.allSites(ctx)
	rest, image := strings.CutPrefix(text, "docker://")
	var found []place
	switch {
	case rest == "":
	case image:
		found = c.imagePlaces(rest)
	case strings.Contains(text, "://"):
		found = c.urlPlaces(text)
	default:
		urls, images := c.barePlaces(text), c.imagePlaces(text)
		found = append(urls, images...)
		if strings.Contains(path.Base(text), ":") || len(urls) > 0 && urls[0].site.Tool == ecosystem.Images || strings.HasPrefix(text, "docker.io/") {
			found = append(images, urls...)
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%w: %.200q is not a URL such as https://example.com/file, a mirror's NAME/PATH, or an image", kv.ErrInvalid, origin.Redacted(text))
	}
	return found, nil
}

// barePlaces reads NAME/PATH, or a URL without its scheme.
func (c *Cache) barePlaces(text string) []place {
	name, rest := splitMirrorPath("/" + strings.TrimPrefix(text, "/"))
	if s := c.siteNamed(strings.ToLower(name)); s != nil {
		return below(s, rest)
	}
	if !isHost(name) {
		return nil
	}
	for _, s := range c.everySite() {
		if _, ok := origin.CutUpstream("http://"+text, s.URL); ok {
			return c.urlPlaces("http://" + text)
		}
	}
	return c.urlPlaces("https://" + text)
}

func isHost(word string) bool { return strings.ContainsAny(word, ".:") || word == "localhost" }

func below(s *site, path string) []place {
	address, err := s.resolve(path)
	u, malformed := url.Parse(address)
	if err != nil || malformed != nil || !fetchable(u) || origin.Climbs(u) {
		return nil
	}
	return []place{{target: target{url: canonical(u), mirror: true, site: s}}}
}

func (c *Cache) urlPlaces(text string) []place {
	u, err := url.Parse(text)
	if err != nil {
		return nil
	}
	u.User = nil
	if !fetchable(u) {
		return nil
	}
	direct := place{target: target{url: canonical(u), mirror: u.Scheme == "https", site: c.unnamed}}
	for _, s := range c.everySite() {
		if parsed, err := url.Parse(direct.url); err == nil && direct.site == c.unnamed && origin.Below(parsed, s.hosts()) {
			direct.mirror, direct.site = true, s
		}
	}
	s, rest := c.siteAtPort(u)
	switch {
	case s == nil:
		return []place{direct}
	case direct.site != c.unnamed:
		return append([]place{direct}, below(s, rest)...)
	}
	return append(below(s, rest), direct)
}

// siteAtPort returns the mirror that a URL at one of this peer's ports asks.
func (c *Cache) siteAtPort(u *url.URL) (s *site, path string) {
	serves := func(address string) bool {
		_, number, _ := net.SplitHostPort(address)
		return number != "" && number == u.Port()
	}
	for _, p := range c.ownPorts() {
		if serves(p.address) {
			return p.site, u.RequestURI()
		}
	}
	if !serves(c.MirrorsAddress()) {
		return nil, ""
	}
	name, path := splitMirrorPath(u.RequestURI())
	return c.siteNamed(strings.ToLower(name)), path
}

// MirrorsAddress returns where ServeMirrors listens, or "".
func (c *Cache) MirrorsAddress() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sharedPort
}

// everySite returns the ring's mirrors that this peer may use, and its own.
func (c *Cache) everySite() []*site {
	sites := slices.DeleteFunc(slices.Clone(*c.sites.Load()), func(s *site) bool { return s.URL == "" })
	for _, p := range c.ownPorts() {
		sites = append(sites, p.site)
	}
	return sites
}

// imagePlaces reads [HOST/]NAME[:TAG][@DIGEST]. Without a host it may be on any registry.
func (c *Cache) imagePlaces(text string) (found []place) {
	name, reference, byDigest := strings.Cut(text, "@")
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') {
		if !byDigest {
			reference = name[colon+1:]
		}
		name = name[:colon]
	}
	manifest := "/manifests/" + cmp.Or(reference, "latest")
	add := func(places []place) {
		for _, p := range places {
			registry, rest, _ := strings.Cut(p.url, "/v2/")
			if (registry == dockerHub || p.site.Name == "docker") && strings.Count(rest, "/") == 2 {
				p.url = registry + "/v2/library/" + rest
			}
			p.image, p.mirror = true, true
			found = append(found, p)
		}
	}
	first, rest, nested := strings.Cut(name, "/")
	switch {
	case byDigest && !origin.IsDigest(reference):
	case nested && (first == "docker.io" || first == "index.docker.io"):
		add(c.hubPlaces("/v2/" + rest + manifest))
	case nested && isHost(first) && c.siteNamed(first) == nil:
		add(c.barePlaces(first + "/v2/" + rest + manifest))
	default:
		if s := c.siteNamed(first); s != nil && nested {
			add(below(s, "/v2/"+rest+manifest))
		}
		add(c.hubPlaces("/v2/" + name + manifest))
		for _, s := range c.everySite() {
			add(below(s, "/v2/"+name+manifest))
		}
	}
	return found
}

// hubPlaces reads a path of Docker Hub, which the mirror "docker" may have from elsewhere.
func (c *Cache) hubPlaces(path string) (found []place) {
	if s := c.siteNamed("docker"); s != nil {
		found = below(s, path)
	}
	return append(found, c.urlPlaces(dockerHub+path)...)
}
