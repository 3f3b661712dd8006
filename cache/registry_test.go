package cache_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/ring"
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
		if r.PostFormValue("refresh_token") == "identity" {
			user, password = "me", "secret"
		}
		fmt.Fprintf(w, `{"token":"%s/%s/%s"}`, user, password, r.FormValue("scope"))
	case kind == "storage":
		if r.Method == http.MethodGet {
			g.blobs.Add(1)
		}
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
		if r.Method == http.MethodGet && r.Header.Get("If-None-Match") != `"`+reference+`"` {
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
	if g.manifests.Load() != 1 || g.tokens.Load() > 2 { // one for the home of the tag, one for that of the digest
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

func TestAnImageIsFoundHoweverItIsAskedFor(t *testing.T) {
	g := newRegistry()
	w := newWorld(t, 3, g.ServeHTTP)
	const repository, login = "/v2/library/app/", "Authorization: Bearer me/secret/repository:library/app:pull"
	digest, layer := g.tags["library/app"], layerOf("library/app")
	pull := func(p *peer, query string, headers ...string) {
		t.Helper()
		for _, reference := range []string{"latest", digest} {
			w.expectHeader(w.head(p.mirror+repository+"manifests/"+reference+query, headers...), "Docker-Content-Digest", digest)
			w.expect(w.get(p.mirror+repository+"manifests/"+reference+query, headers...), 200, g.content[digest])
		}
		w.expect(w.get(p.mirror+repository+"blobs/"+digestOf(layer)+query, headers...), 200, layer)
		w.expectStatus(w.head(p.mirror+repository+"blobs/"+digestOf(layer)+query, headers...), 200)
	}
	pull(w.peers[0], "?ns=docker.io", "Accept: "+manifestType, login)
	for _, down := range []bool{false, true} {
		g.down.Store(down)
		pull(w.guest(ring.CacheOnly), "")
		pull(w.guest(ring.CacheOnly), "?ns=other", "Accept: text/plain, */*", login)
	}
	if g.manifests.Load() != 1 || g.blobs.Load() != 1 {
		t.Errorf("%d manifests and %d blobs were downloaded", g.manifests.Load(), g.blobs.Load())
	}
	if r := w.get(w.peers[0].mirror+"/v2/_kringle/token?scope=a", "Authorization: Basic bWU6c2VjcmV0"); r.status != 200 {
		t.Errorf("a login while the registry is down gave %d", r.status)
	}
}

func TestALoginByIdentityToken(t *testing.T) {
	w := newWorld(t, 1, newRegistry().ServeHTTP)
	w.addMirror(cache.Mirror{Name: "hub"})
	for base, repository := range map[string]string{w.peers[0].mirror: "private/app", w.peers[0].mirrors: "hub/private/app"} {
		form := url.Values{"grant_type": {"refresh_token"}, "refresh_token": {"identity"}, "service": {"kringle"}, "scope": {"repository:" + repository + ":pull"}}
		post := must(http.NewRequest(http.MethodPost, base+"/v2/_kringle/token", strings.NewReader(form.Encode())))
		post.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		var grant struct{ Token string }
		must(0, json.Unmarshal([]byte(roundTrip(w.client, post).body), &grant))
		w.expectStatus(w.get(base+"/v2/"+repository+"/manifests/latest", "Authorization: Bearer "+grant.Token), 200)
	}
}

func TestAMirrorsLoginEarnsTheRegistrysTokens(t *testing.T) {
	w := newWorld(t, 2, newRegistry().ServeHTTP)
	w.addMirror(cache.Mirror{Name: "hub", Login: "Basic bWU6c2VjcmV0"})
	guest := w.guest(ring.ReadOnly)
	for _, path := range []string{"manifests/latest", "blobs/" + digestOf(layerOf("private/app"))} {
		w.expectStatus(w.get(guest.mirrors+"/v2/hub/private/app/"+path), 200)
		w.expectStatus(w.get(guest.mirror+"/v2/private/app/"+path), 401)
	}
}

func TestAnImageIsFetchedPinnedAndPurgedWhole(t *testing.T) {
	w := newWorld(t, 3, newRegistry().ServeHTTP)
	w.addMirror(cache.Mirror{Name: "docker"})
	p := w.peers[0]
	for _, image := range []string{
		"library/app", "docker/library/app:latest", "docker://" + strings.TrimPrefix(p.mirror, "http://") + "/library/app",
		strings.TrimPrefix(p.mirrors, "http://") + "/docker/library/app:latest", strings.TrimPrefix(w.upstream, "http://") + "/library/app:latest",
	} {
		if got := must(p.Pin(t.Context(), image, false)); got.Files != 3 || got.Downloaded != 3 {
			t.Errorf("%s: %+v", image, got)
		}
		must(0, p.Unpin(t.Context(), image, false))
		must(p.Purge(t.Context(), image))
		if left := listed(p, ""); left != nil {
			t.Errorf("purging %s left %v", image, left)
		}
	}
}
