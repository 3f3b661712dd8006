package cache_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"
)

const manifestType = "application/vnd.oci.image.manifest.v1+json"

// registry demands tokens and redirects to signed URLs, as the public ones do.
// Only the user me:secret may pull from private/.
type registry struct {
	content          map[string]string // by digest
	tags             map[string]string // digests, by repository
	moved, corrupt   atomic.Bool
	down             atomic.Bool
	blobs, manifests atomic.Int64 // bodies sent
	tokens           atomic.Int64
}

func digestOf(content string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))) }

func layerOf(repository string) string { return archive("file", repository+noise(100_000)) }

func newRegistry() *registry {
	g := &registry{content: map[string]string{}, tags: map[string]string{}}
	add := func(mediaType, content string) map[string]any {
		g.content[digestOf(content)] = content
		return map[string]any{"mediaType": mediaType, "digest": digestOf(content), "size": len(content)}
	}
	for _, repository := range []string{"library/app", "private/app", "next"} {
		config := fmt.Sprintf(`{"architecture":"amd64","os":"linux","rootfs":{"type":"layers","diff_ids":[%q]}}`, digestOf(repository))
		manifest := must(json.Marshal(map[string]any{
			"schemaVersion": 2, "mediaType": manifestType,
			"config": add("application/vnd.oci.image.config.v1+json", config),
			"layers": []any{add("application/vnd.oci.image.layer.v1.tar+gzip", layerOf(repository))},
		}))
		g.tags[repository] = add(manifestType, string(manifest))["digest"].(string)
	}
	return g
}

func (g *registry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	kind, reference := path.Base(path.Dir(r.URL.Path)), path.Base(r.URL.Path)
	repository := strings.TrimPrefix(path.Dir(path.Dir(r.URL.Path)), "/v2/")
	scope, bearer := "repository:"+repository+":pull", r.Header.Get("Authorization")
	switch {
	case g.down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.URL.Path == "/token" && r.FormValue("service") == "test":
		g.tokens.Add(1)
		user, password, _ := r.BasicAuth()
		fmt.Fprintf(w, `{"token":"%s/%s/%s"}`, user, password, r.FormValue("scope"))
	case kind == "storage":
		g.blobs.Add(1)
		content := g.content[reference]
		if g.corrupt.Load() {
			content = "!" + content[1:]
		}
		serving(content, "Cache-Control: private")(w, r)
	case bearer != "Bearer me/secret/"+scope && (bearer != "Bearer //"+scope || strings.HasPrefix(repository, "private/")):
		w.Header().Set("Www-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token",service="test",scope=%q`, r.Host, scope))
		w.WriteHeader(http.StatusUnauthorized)
	case repository == "empty":
		setHeaders(w, anHour)
		w.WriteHeader(http.StatusNotFound)
	case kind == "blobs":
		http.Redirect(w, r, "/storage/"+reference+"?sig=1", http.StatusTemporaryRedirect)
	default:
		if g.moved.Load() {
			repository = "next"
		}
		if reference == "latest" {
			reference = g.tags[repository]
		}
		if r.Header.Get("If-None-Match") != `"`+reference+`"` {
			g.manifests.Add(1)
		}
		serving(g.content[reference], "Content-Type: "+manifestType, "Docker-Content-Digest: "+reference, `Etag: "`+reference+`"`, anHour)(w, r)
	}
}

func TestBlobsAreSharedByDigest(t *testing.T) {
	g := newRegistry()
	w := newWorld(t, 3, g.ServeHTTP)
	layer := layerOf("library/app")
	blob := "/blobs/" + digestOf(layer)
	w.expectStatus(w.get(w.peers[0].mirror+"/v2/empty"+blob), 404)
	w.expect(w.get(w.peers[0].mirror+"/v2/library/app"+blob), 200, layer)
	w.expect(w.get(w.peers[1].mirror+"/v2/fork/app"+blob+"?ns=docker.io", "Cache-Control: no-cache"), 200, layer)
	w.expect(w.get(w.peers[2].mirror+"/v2/library/app"+blob, "Authorization: Bearer mine"), 200, layer)
	if g.blobs.Load() != 1 {
		t.Errorf("the layer was fetched %d times", g.blobs.Load())
	}
}

func TestABlobWithTheWrongDigestIsNeitherWholeNorKept(t *testing.T) {
	g := newRegistry()
	w := newWorld(t, 2, g.ServeHTTP)
	layer := layerOf("library/app")
	blob := "/v2/library/app/blobs/" + digestOf(layer)
	g.corrupt.Store(true)
	for _, p := range w.peers {
		if r := w.get(p.mirror + blob); r.err == nil || len(r.body) == len(layer) {
			t.Errorf("got %d bytes and %v", len(r.body), r.err)
		}
	}
	g.corrupt.Store(false)
	for _, p := range w.peers {
		w.expect(w.get(p.mirror+blob), 200, layer)
	}
}

func TestTagsAreRevalidatedAndOutliveTheRegistry(t *testing.T) {
	g := newRegistry()
	w := newWorld(t, 2, g.ServeHTTP)
	const tag = "/v2/library/app/manifests/latest"
	for _, p := range w.peers {
		w.expect(w.get(p.mirror+tag), 200, g.content[g.tags["library/app"]])
	}
	if g.manifests.Load() != 1 || g.tokens.Load() != 1 {
		t.Errorf("%d manifests and %d tokens were fetched", g.manifests.Load(), g.tokens.Load())
	}
	g.moved.Store(true)
	w.expect(w.get(w.peers[0].mirror+tag), 200, g.content[g.tags["next"]])
	g.down.Store(true)
	w.expectHeader(roundTrip(w.client, newRequest(http.MethodHead, w.peers[1].mirror+tag)), "Docker-Content-Digest", g.tags["next"])
	w.expectHeader(w.get(w.peers[1].mirror+"/v2/"), "Www-Authenticate", w.peers[1].mirror)
}

func TestAPrivateImageStaysPrivate(t *testing.T) {
	g := newRegistry()
	w := newWorld(t, 2, g.ServeHTTP)
	carried := w.tap()
	layer := layerOf("private/app")
	for path, content := range map[string]string{
		"/v2/private/app/blobs/" + digestOf(layer): layer,
		"/v2/private/app/manifests/latest":         g.content[g.tags["private/app"]],
	} {
		for _, p := range w.peers {
			w.expect(w.get(p.mirror+path, "Authorization: Bearer me/secret/repository:private/app:pull"), 200, content)
			w.expectStatus(w.get(p.mirror+path), 401)
			if carried("secret") || carried(content[:200]) || p.Stats().Objects > 0 {
				t.Error("it was shared")
			}
		}
	}
}
