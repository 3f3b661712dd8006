package cache

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/kringle/kringle/cache/internal/ecosystem"
	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/cache/internal/rewrite"
	"github.com/kringle/kringle/cache/internal/rules"
)

// Indexes name files by absolute URLs, which would lead clients past the mirror.
// The stored copy stays as it came, and is rewritten for each client, because
// each may know the mirror by another name.

// link says where an upstream is mirrored.
type link struct{ upstream, local string }

// linker rewrites the links of one response.
type linker struct {
	links []link
	// theirs and ours are the document's URL at the origin and at the mirror.
	theirs, ours *url.URL
	// stray is the host of a download that no mirror serves.
	stray string
}

func newLinker(x *exchange, req *request) *linker {
	root := ownURL(x.r) + x.prefix
	l := &linker{links: []link{{x.site.URL, root}}}
	for _, host := range x.site.Also {
		l.links = append(l.links, link{host, root + secondHost + withoutScheme(host)})
	}
	l.links = append(l.links, x.neighbours(x)...)
	l.theirs, _ = url.Parse(req.url)
	l.ours, _ = url.Parse(ownURL(x.r) + x.r.URL.RequestURI())
	return l
}

func (l *linker) local(address string) (string, bool) {
	for _, each := range l.links {
		if rest, ok := origin.CutUpstream(address, each.upstream); ok {
			return each.local + rest, true
		}
	}
	return address, false
}

// rewrite returns a link that leads to the same file, through a mirror if one serves it.
func (l *linker) rewrite(text string) string {
	if local, ok := l.local(text); ok {
		return local // cargo's templates must not be escaped
	}
	link, err := url.Parse(strings.TrimSpace(text))
	if err != nil || l.theirs == nil || l.ours == nil {
		return text
	}
	meant := l.theirs.ResolveReference(link)
	if !fetchable(meant) {
		return text
	}
	address, mirrored := l.local(canonical(meant))
	if meant.Fragment != "" {
		address += "#" + meant.EscapedFragment()
	}
	if !mirrored && (ecosystem.KindOf(canonical(meant)).Download() || strings.HasSuffix(l.theirs.Path, "/config.json")) {
		l.stray = meant.Scheme + "://" + meant.Host
	}
	if !mirrored && link.IsAbs() || l.ours.ResolveReference(link).String() == address {
		return text
	}
	return address
}

var linkTarget = regexp.MustCompile(`<[^<>]*>`)

// relink points the links in a response's headers at the mirror.
func relink(h http.Header, x *exchange, req *request) {
	if x.neighbours == nil || h["Location"] == nil && h["Link"] == nil {
		return
	}
	l := newLinker(x, req)
	if location := h.Get("Location"); location != "" {
		h["Location"] = []string{l.rewrite(location)}
	}
	if links := h["Link"]; links != nil {
		h["Link"] = []string{linkTarget.ReplaceAllStringFunc(strings.Join(links, ", "), func(target string) string {
			return "<" + l.rewrite(target[1:len(target)-1]) + ">"
		})}
	}
}

// linksIn reports whether the response is an index whose links must be rewritten.
func linksIn(x *exchange, req *request, head *objects.Head) (ecosystem.Links, bool) {
	coding := head.Header.Get("Content-Encoding")
	if x.neighbours == nil || head.Status != http.StatusOK || head.Policy.NoChange || req.kind.Download() ||
		req.image.Kind != "" || coding != "" && coding != "gzip" {
		return ecosystem.Links{}, false
	}
	return ecosystem.LinksOf(ecosystem.Document{
		Tool: x.site.Tool, Path: strings.TrimPrefix(x.r.URL.Path, x.prefix), Request: req.header, Type: rules.MediaType(head.Header),
	})
}

func (d *door) sendRewritten(x *exchange, req *request, a *answer, links ecosystem.Links) (sent int64, err error) {
	h := x.w.Header()
	zipped := h["Content-Encoding"] != nil
	for _, name := range []string{"Content-Encoding", "Content-Length", "Content-Md5", "Content-Digest", "Repr-Digest", "Accept-Ranges"} {
		delete(h, name)
	}
	if tag := h.Get("Etag"); strings.HasPrefix(tag, `"`) {
		h.Set("Etag", "W/"+tag)
	}
	if x.r.Method == http.MethodHead {
		return 0, nil
	}
	var read tally
	body := io.TeeReader(a.body(x.r.Context()), &read)
	if zipped {
		body, err = gzip.NewReader(body)
		if err != nil {
			return 0, err
		}
	}
	out := &flusher{ResponseWriter: x.w}
	out.flush()
	l := newLinker(x, req)
	switch {
	case links.Field == "":
		err = rewrite.HTML(out, body, l.rewrite, l.rebase)
	case links.Relative:
		path := x.r.URL.EscapedPath()
		registry := ownURL(x.r) + path[:strings.LastIndexByte(path, '/')+1]
		err = rewrite.JSON(out, body, links.Field, func(text string) string { return strings.TrimPrefix(l.rewrite(text), registry) })
	default:
		err = rewrite.JSON(out, body, links.Field, l.rewrite)
	}
	d.noteStray(x, l.stray)
	return read.size, err
}

// rebase follows a page's <base>, and returns it as the client is to see it.
func (l *linker) rebase(text string) string {
	local := l.rewrite(text)
	if l.theirs != nil && l.ours != nil {
		l.theirs, _ = l.theirs.Parse(text)
		l.ours, _ = l.ours.Parse(local)
	}
	return local
}

// noteStray says that downloads pass the cache by, which no figure would show.
func (d *door) noteStray(x *exchange, host string) {
	if host == "" {
		return
	}
	x.note = "its files lie on " + host + ", which is not mirrored; add that with --also"
	if known, _ := d.strays.ContainsOrAdd(host, true); !known {
		d.log.Warn("an index names files on a host that is not mirrored, so they are not cached; add it with `peer mirror add --also`",
			"mirror", x.site.counters.label, "host", host)
	}
}
