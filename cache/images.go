package cache

import (
	"context"
	"net/http"
	"strings"

	"github.com/kringle/kringle/cache/internal/ecosystem"
	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/cache/internal/rules"
)

// findTag asks the registry only where a tag points, by a HEAD, since registries
// ration the GETs of manifests. The manifest itself is shared by its digest, and
// so is found under either name. A client with a login tries this way first.
func (c *Cache) findTag(ctx context.Context, req *request, head bool) (*answer, error) {
	a, err := c.get(ctx, req.withHead(true))
	if !head {
		a, err = c.manifestOf(ctx, req, a)
	}
	if req.private() {
		return onlyOK(a, err)
	}
	return a, err
}

// manifestOf closes pointer, which is nil if the HEAD failed.
func (c *Cache) manifestOf(ctx context.Context, req *request, pointer *answer) (*answer, error) {
	defer pointer.close()
	if pointer == nil || pointer.head.Status != http.StatusOK || !origin.IsDigest(pointer.head.Header.Get("Docker-Content-Digest")) {
		return c.get(ctx, req)
	}
	t := req.target
	t.url = req.image.Repository + "/manifests/" + pointer.head.Header.Get("Docker-Content-Digest")
	if _, query, ok := strings.Cut(req.url, "?"); ok {
		t.url += "?" + query
	}
	byDigest := req.at(t)
	byDigest.unify()
	a, err := c.get(ctx, byDigest)
	if err == nil && a.head.Status == http.StatusOK {
		a.overrides = http.Header{"Cache-Control": {"max-age=0"}}
		a.stale = a.stale || pointer.stale
		return a, nil
	}
	a.close()
	return c.get(ctx, req)
}

// annotateImage states what registries leave unsaid: content under its digest
// never changes, and a tag may move at any time.
func annotateImage(image origin.Image, head *objects.Head) {
	h := head.Header
	switch {
	case image.Digest != "":
		// One repository's 404 says nothing about another's copy of the digest.
		head.Redirects, head.Unshared = rules.Redirects{AskEach: head.Bodiless}, head.Status != http.StatusOK
		if head.Unshared {
			return
		}
		// It is checked against its name, whatever the signed URL's server says.
		for _, name := range []string{"Vary", "Expires", "Age", "Cdn-Cache-Control"} {
			delete(h, name)
		}
		h.Set("Cache-Control", "public, max-age=31536000, immutable")
		h.Set("Docker-Content-Digest", image.Digest)
	case image.IsTag() && head.Status == http.StatusOK:
		head.Judge()
		if !head.Policy.Storable {
			return
		}
		delete(h, "Cdn-Cache-Control")
		h.Set("Cache-Control", "max-age=0")
		if head.Policy.MustRevalidate || head.Policy.ProxyRevalidate {
			h.Set("Cache-Control", "max-age=0, must-revalidate")
		}
		h.Set("Vary", "Accept")
		if head.Bodiless {
			delete(h, "Vary") // the registry is asked each time, and offline any format is better than none
		}
		if digest := h.Get("Docker-Content-Digest"); digest != "" && h["Etag"] == nil {
			h.Set("Etag", `"`+digest+`"`)
		}
	}
}

// digestOf returns the digest that a body must have, if one is known.
func digestOf(image origin.Image, head *objects.Head) string {
	switch {
	case head.Status != http.StatusOK || head.Bodiless:
		return ""
	case image.IsTag() && head.Header["Content-Encoding"] == nil:
		return head.Header.Get("Docker-Content-Digest")
	case image.Kind == "" && head.Header["Content-Encoding"] == nil:
		return ecosystem.DigestOf(head.URL)
	}
	return image.Digest
}
