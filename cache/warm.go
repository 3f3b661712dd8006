package cache

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"

	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/kv"
)

const (
	maxManifest = 4 << 20
	// maxParts bounds the files of one image.
	maxParts = 2048
)

var manifestTypes = []string{
	"application/vnd.oci.image.index.v1+json", "application/vnd.docker.distribution.manifest.list.v2+json",
	"application/vnd.oci.image.manifest.v1+json", "application/vnd.docker.distribution.manifest.v2+json",
}

// Fetched is the outcome of fetching one URL or image.
type Fetched struct {
	URL   string `json:"url"`
	Files int    `json:"files"`
	Bytes int64  `json:"bytes"`
	// Downloaded counts the files that the ring did not hold yet.
	Downloaded int `json:"downloaded"`
}

// Fetch brings a URL into the ring's cache, or an image with its layers for
// Linux on this peer's kind of processor.
func (c *Cache) Fetch(ctx context.Context, text string) (Fetched, error) {
	places, err := c.places(ctx, text)
	if err != nil {
		return Fetched{}, err
	}
	w := walk{Cache: c}
	err = w.visit(ctx, places[0])
	w.URL = origin.Redacted(places[0].url)
	return w.Fetched, err
}

// walk goes through a file, or all files of an image.
type walk struct {
	*Cache
	// heldOnly looks at what the ring holds, and for every platform.
	heldOnly bool
	names    []string
	Fetched
}

func (w *walk) visit(ctx context.Context, p place) error {
	name := nameOf(p.url)
	if slices.Contains(w.names, name) {
		return nil
	}
	if len(w.names) >= maxParts {
		return fmt.Errorf("%w: the image has more than %d files", kv.ErrTooLarge, maxParts)
	}
	w.names = append(w.names, name)
	if !p.image && w.heldOnly {
		return nil
	}
	body, err := w.read(ctx, p)
	if err != nil && w.heldOnly {
		return nil //nolint:nilerr // what is not held names nothing
	}
	if err != nil || !p.image {
		return err
	}
	for _, part := range w.parts(p, body) {
		if err := w.visit(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

// read returns the body of a manifest, and drains any other.
func (w *walk) read(ctx context.Context, p place) ([]byte, error) {
	header := http.Header{"User-Agent": {"kringle"}, "Accept": {"*/*"}, "Accept-Encoding": {"gzip"}}
	if p.image {
		header = http.Header{"User-Agent": {"kringle"}, "Accept": {strings.Join(manifestTypes, ", ")}}
	}
	req := newRequest(p.target, header, origin.Machine)
	req.unify()
	req.alone, req.lastResort, req.directives.OnlyIfCached = true, w.heldOnly, w.heldOnly
	shown := origin.Redacted(p.url)
	if req.signed() {
		return nil, fmt.Errorf("%w: the query of %s holds a secret, so it is never shared", kv.ErrInvalid, shown)
	}
	a, err := w.find(ctx, req, false)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %s", kv.ErrUnavailable, shown, err.Error())
	}
	defer a.close()
	switch {
	case isAbsent(a.head.Status):
		return nil, fmt.Errorf("%w: the origin answers %d for %s", kv.ErrNotFound, a.head.Status, shown)
	case a.head.Status != http.StatusOK:
		return nil, fmt.Errorf("%w: the origin answers %d for %s", kv.ErrUnavailable, a.head.Status, shown)
	case !a.head.Policy.Storable:
		return nil, fmt.Errorf("%w: %s cannot be kept: %s", kv.ErrUnavailable, shown, whyNotStorable(req, a.head))
	}
	if digest := a.head.Header.Get("Docker-Content-Digest"); req.image.IsTag() && a.head.Key != req.key {
		w.names = append(w.names, nameOf(req.image.Repository+"/manifests/"+digest))
	}
	var manifest bytes.Buffer
	into, body := io.Discard, a.body(ctx)
	if p.image {
		into, body = &manifest, io.LimitReader(body, maxManifest)
	}
	size, err := io.Copy(into, body)
	if err != nil {
		return nil, fmt.Errorf("%w: the download of %s broke off: %s", kv.ErrUnavailable, shown, err.Error())
	}
	if a.kept != nil {
		a.kept.Settled(ctx)
	}
	w.Files++
	w.Bytes += size
	if !a.tier.isHit() {
		w.Downloaded++
	}
	return manifest.Bytes(), nil
}

// parts returns the manifests and blobs that a manifest names.
func (w *walk) parts(p place, body []byte) (parts []place) {
	type descriptor struct {
		Digest   string
		Platform *struct{ OS, Architecture string }
	}
	var manifest struct {
		Config            descriptor
		Layers, Manifests []descriptor
	}
	_ = json.Unmarshal(body, &manifest) // a format that we do not know names nothing
	add := func(kind string, d descriptor) {
		if origin.IsDigest(d.Digest) {
			part := place{p.target, kind == "manifests"}
			part.url = origin.ImageOf(p.url).Repository + "/" + kind + "/" + d.Digest
			parts = append(parts, part)
		}
	}
	for _, d := range manifest.Manifests {
		if w.heldOnly || d.Platform == nil || d.Platform.OS == "linux" && d.Platform.Architecture == runtime.GOARCH {
			add("manifests", d)
		}
	}
	for _, d := range append(manifest.Layers, manifest.Config) {
		add("blobs", d)
	}
	return parts
}
