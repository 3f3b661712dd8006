package toolenv_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// internet is a parent proxy that answers for the well-known hosts itself.
type internet struct {
	proxy *httptest.Server
	// ca is the file of the certificate that it shows for them.
	ca string

	mu sync.Mutex
	// files and downloads are by host and path.
	files     map[string]http.HandlerFunc
	downloads map[string]int
	down      bool
}

var hosts = strings.Fields(`registry.npmjs.org proxy.golang.org sum.golang.org pypi.org files.pythonhosted.org index.crates.io static.crates.io
	repo.maven.apache.org conda.anaconda.org cache.nixos.org huggingface.co cdn.example.com registry-1.docker.io auth.docker.io`)

func newInternet(t *testing.T) *internet {
	n := &internet{files: map[string]http.HandlerFunc{}, downloads: map[string]int{}, ca: filepath.Join(t.TempDir(), "ca.pem")}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{DNSNames: hosts, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	must(0, os.WriteFile(n.ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	secure := httptest.NewUnstartedServer(n)
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
	secure.StartTLS()
	t.Cleanup(secure.Close)
	n.proxy = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			n.ServeHTTP(w, r)
			return
		}
		server := must(net.Dial("tcp", secure.Listener.Addr().String()))
		defer server.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		must(0, err)
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client) }()
		_, _ = io.Copy(client, server)
	}))
	t.Cleanup(n.proxy.Close)
	return n
}

func (n *internet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	n.mu.Lock()
	serve, down := n.files[r.Host+r.URL.Path], n.down
	n.mu.Unlock()
	switch {
	case down:
		panic(http.ErrAbortHandler)
	case serve == nil:
		http.NotFound(w, r)
	default:
		serve(w, r)
	}
}

func (n *internet) cut() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.down = true
}

func (n *internet) handle(name string, serve http.HandlerFunc) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.files[name] = serve
}

// put serves a file with an ETag and no lifetime, and counts its downloads.
func (n *internet) put(name, content string, headers ...string) string {
	tag := `"` + sum(content) + `"`
	n.handle(name, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Etag", tag)
		w.Header().Set("Vary", "Accept-Encoding")
		w.Header().Set("Content-Type", "application/octet-stream")
		setHeaders(w, headers)
		if r.Method == http.MethodGet && r.Header.Get("If-None-Match") != tag {
			n.mu.Lock()
			n.downloads[name]++
			n.mu.Unlock()
		}
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
	})
	return name
}

// redirect sends each client to a freshly signed URL.
func (n *internet) redirect(name, to string, headers ...string) {
	n.handle(name, func(w http.ResponseWriter, r *http.Request) {
		setHeaders(w, headers)
		http.Redirect(w, r, "https://"+to+"?Signature="+rand.Text(), http.StatusFound)
	})
}

func setHeaders(w http.ResponseWriter, headers []string) {
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		w.Header().Set(name, value)
	}
}

func (n *internet) downloadsOf(name string) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.downloads[name]
}

func sum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// tarred, zipped and gzipped make archives of pairs of name and content.
func tarred(files ...string) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for pair := range slices.Chunk(files, 2) {
		must(0, w.WriteHeader(&tar.Header{Name: pair[0], Mode: 0o644, Size: int64(len(pair[1]))}))
		must(io.WriteString(w, pair[1]))
	}
	must(0, w.Close())
	return out.String()
}

func zipped(files ...string) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for pair := range slices.Chunk(files, 2) {
		must(io.WriteString(must(w.Create(pair[0])), pair[1]))
	}
	must(0, w.Close())
	return out.String()
}

func gzipped(files ...string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must(io.WriteString(w, tarred(files...)))
	must(0, w.Close())
	return out.String()
}
