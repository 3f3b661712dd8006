package cache_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDamageInALargeBodyIsNeverServed(t *testing.T) {
	body := noise(2<<20 + 5)
	for name, c := range map[string]struct {
		at      int
		headers []string
		asker   int
	}{
		"the first byte": {at: 0},
		"the last byte":  {at: len(body) - 1},
		"a range":        {at: 1 << 20, headers: []string{"Range: bytes=1000000-1100000"}},
		"another peer":   {at: 1 << 20, asker: 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 2, serving(body, anHour))
			home := w.peers[0]
			w.makeHome(home)
			w.expect(w.get(home.mirror+"/a"), 200, body)
			home.Close()
			damaged := []byte(body)
			damaged[c.at]++
			for _, path := range must(filepath.Glob(filepath.Join(home.dir, "*"))) {
				onBodies(func(path string) { _ = os.WriteFile(path, damaged, 0o600) })(path)
			}
			w.start(home)
			w.expect(w.get(home.mirror+"/a", "Range: bytes=500000-500009"), 206, body[500000:500010])

			mirror := w.peers[c.asker].mirror
			if r := w.get(mirror+"/a", c.headers...); r.err == nil && r.body != body || !strings.Contains(body, r.body) {
				t.Errorf("got %d bytes, the wrong one among them, and %v", len(r.body), r.err)
			}
			w.expect(w.get(mirror+"/a"), 200, body)
			w.expectFetches(2)
		})
	}
}

func TestAnEmptyBlobIsCheckedAgainstItsDigest(t *testing.T) {
	w := newWorld(t, 1, serving(""))
	blobs := w.peers[0].mirror + "/v2/app/blobs/"
	w.expectStatus(w.get(blobs+digestOf("a layer")), 502)
	w.expect(w.get(blobs+digestOf("")), 200, "")
}

// net/http leaves the length out when it sends all of an encoded body.
func TestACutDownloadIsNotWholeWhenItsRangeIsIgnored(t *testing.T) {
	g := make(gate)
	w := newWorld(t, 1, func(rw http.ResponseWriter, r *http.Request) {
		setHeaders(rw, anHour, "Content-Encoding: gzip", "Content-Length: 100", `Etag: "new"`)
		_, _ = io.WriteString(rw, "start")
		rw.(http.Flusher).Flush()
		g.wait(r)
	})
	resp := must(w.client.RoundTrip(newRequest(http.MethodGet, w.peers[0].mirror+"/a", "Range: bytes=2-", `If-Range: "old"`))) //nolint:bodyclose // must hides the Close
	defer resp.Body.Close()
	close(g)
	if body, err := io.ReadAll(resp.Body); err == nil {
		t.Errorf("%q passed for whole", body)
	}
}
