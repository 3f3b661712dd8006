package cache_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// These tests run the real clients with the settings of docs/web-cache.md, each
// time in an empty home and through another peer.

func need(t *testing.T, program string) {
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(program, "is not installed")
	}
	t.Parallel()
}

// try runs a command in dir, cut off from the user's settings.
func try(t *testing.T, dir string, env []string, command ...string) error {
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}, env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", command, err, output)
	}
	return nil
}

func run(t *testing.T, dir string, env []string, command ...string) {
	t.Helper()
	if err := try(t, dir, env, command...); err != nil {
		t.Fatal(err)
	}
}

func write(dir, name, content string) string {
	path := filepath.Join(dir, name)
	must(0, os.MkdirAll(filepath.Dir(path), 0o755))
	must(0, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func expectFile(t *testing.T, path, content string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != content {
		t.Errorf("%s has %d bytes (%v), want the origin's %d", path, len(got), err, len(content))
	}
}

func archive(name, content string) string {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	files := tar.NewWriter(zipped)
	must(0, files.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
	must(io.WriteString(files, content))
	files.Close()
	zipped.Close()
	return out.String()
}

// repository is a plain file server whose files are new, with no word on
// caching. The test fails unless it is asked for the package exactly once.
func repository(t *testing.T, thePackage string, files map[string]string) *world {
	var fetches atomic.Int64
	started := time.Now()
	t.Cleanup(func() {
		if fetches.Load() != 1 {
			t.Errorf("the origin was asked for %s %d times", thePackage, fetches.Load())
		}
	})
	return newWorld(t, 3, func(w http.ResponseWriter, r *http.Request) {
		content, ok := files[r.URL.Path]
		if !ok {
			http.NotFound(w, r)
			return
		}
		if r.URL.Path == thePackage {
			fetches.Add(1)
		} else if strings.HasPrefix(content, "{") {
			w.Header().Set("Content-Type", "application/json")
			content = strings.ReplaceAll(content, "HOST", r.Host)
		}
		http.ServeContent(w, r, "", started, strings.NewReader(content))
	})
}

func TestCurl(t *testing.T) {
	need(t, "curl")
	body := noise(500_000)
	w := newWorld(t, 3, serving(body, anHour))
	for _, p := range w.peers {
		dir := t.TempDir()
		run(t, dir, []string{"http_proxy=" + p.proxy}, "curl", "-fsS", "-o", "proxied", w.upstream+"/file")
		write(dir, "mirrored", body[:1234])
		run(t, dir, nil, "curl", "-fsS", "--continue-at", "-", "-o", "mirrored", p.mirror+"/file")
		expectFile(t, filepath.Join(dir, "proxied"), body)
		expectFile(t, filepath.Join(dir, "mirrored"), body)
	}
	w.expectFetches(2)
}

func TestApt(t *testing.T) {
	need(t, "apt-get")
	deb := noise(200_000)
	packages := fmt.Sprintf("Package: hello\nVersion: 1.0\nArchitecture: all\nFilename: pool/hello_1.0_all.deb\nSize: %d\nSHA256: %x\n\n",
		len(deb), sha256.Sum256([]byte(deb)))
	release := fmt.Sprintf("Date: Thu, 01 Jan 2026 00:00:00 UTC\nSHA256:\n %x %d Packages\n", sha256.Sum256([]byte(packages)), len(packages))
	w := repository(t, "/pool/hello_1.0_all.deb", map[string]string{"/pool/hello_1.0_all.deb": deb, "/flat/Packages": packages, "/flat/Release": release})
	for _, p := range w.peers[:2] {
		dir := t.TempDir()
		for _, name := range []string{"var/lib/apt/lists/partial/.keep", "var/cache/apt/archives/partial/.keep", "var/lib/dpkg/status"} {
			write(dir, name, "")
		}
		write(dir, "etc/apt/sources.list", "deb [trusted=yes] "+w.upstream+" flat/\n")
		env := []string{"APT_CONFIG=" + write(dir, "apt.conf", fmt.Sprintf("Dir %q;\nAcquire::http::Proxy %q;\n", dir, p.proxy))}
		run(t, dir, env, "apt-get", "update")
		run(t, dir, env, "apt-get", "download", "hello")
		expectFile(t, filepath.Join(dir, "hello_1.0_all.deb"), deb)
	}
}

func TestGoModDownload(t *testing.T) {
	need(t, "go")
	const mod = "module example.test/hello\n"
	var zipped bytes.Buffer
	files := zip.NewWriter(&zipped)
	must(io.WriteString(must(files.Create("example.test/hello@v1.0.0/go.mod")), mod))
	files.Close()
	const version = "/example.test/hello/@v/v1.0.0"
	w := repository(t, version+".zip", map[string]string{
		version + ".zip": zipped.String(), version + ".mod": mod, version + ".info": `{"Version":"v1.0.0"}`,
	})
	for _, p := range w.peers[:2] {
		dir := t.TempDir()
		write(dir, ".config/go/telemetry/mode", "off") // or a process outlives the test
		env := []string{"GOPROXY=" + p.mirror, "GOSUMDB=off", "GOFLAGS=-modcacherw", "GOTOOLCHAIN=local"}
		run(t, dir, env, "go", "mod", "download", "example.test/hello@v1.0.0")
		expectFile(t, filepath.Join(dir, "go/pkg/mod/example.test/hello@v1.0.0/go.mod"), mod)
	}
}

func TestNpm(t *testing.T) {
	need(t, "npm")
	const manifest = `{"name":"@team/hello","version":"1.0.0"}`
	const file = "/@team/hello/-/hello-1.0.0.tgz"
	tarball := archive("package/package.json", manifest)
	w := repository(t, file, map[string]string{file: tarball, "/@team/hello": fmt.Sprintf(
		`{"name":"@team/hello","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"@team/hello","version":"1.0.0",
		"dist":{"tarball":"http://HOST%s","shasum":"%x"}}}}`, file, sha1.Sum([]byte(tarball)))})
	for _, p := range w.peers[:2] {
		dir := t.TempDir()
		write(dir, "package.json", "{}")
		run(t, dir, nil, "npm", "install", "--registry", p.mirror, "--no-audit", "--no-fund", "--no-update-notifier", "@team/hello")
		expectFile(t, filepath.Join(dir, "node_modules/@team/hello/package.json"), manifest)
	}
}

func TestSkopeo(t *testing.T) {
	need(t, "skopeo")
	g := newRegistry()
	w := newWorld(t, 3, g.ServeHTTP)
	pull := func(p *peer, repository string, flags ...string) error {
		dir := t.TempDir()
		// The registry's own name does not resolve, so only the mirror can serve.
		settings := write(dir, "registries.conf", fmt.Sprintf(
			"[[registry]]\nprefix = \"registry.test\"\nlocation = %q\ninsecure = true\n", strings.TrimPrefix(p.mirror, "http://")))
		source := "docker://registry.test/" + repository + ":latest"
		if flags != nil { // skopeo shows a login only to the registry that the image names
			source, flags = strings.Replace(source, "registry.test", strings.TrimPrefix(p.mirror, "http://"), 1), append(flags, "--src-tls-verify=false")
		}
		command := append([]string{"skopeo", "--insecure-policy", "--registries-conf", settings, "copy", "--src-authfile", write(dir, "auth.json", "{}")}, flags...)
		err := try(t, dir, nil, append(command, source, "dir:image")...)
		if layer := layerOf(repository); err == nil {
			expectFile(t, filepath.Join(dir, "image", strings.TrimPrefix(digestOf(layer), "sha256:")), layer)
		}
		return err
	}
	for i, err := range []error{pull(w.peers[0], "library/app"), pull(w.peers[1], "library/app"), pull(w.peers[2], "library/app", "--src-creds=me:secret")} {
		if err != nil {
			t.Fatalf("pull %d: %v", i, err)
		}
	}
	if g.blobs.Load() != 2 {
		t.Errorf("%d blobs were fetched, want the layer and the configuration once", g.blobs.Load())
	}
	if err := pull(w.peers[0], "private/app", "--src-creds=me:secret"); err != nil {
		t.Errorf("with a login: %v", err)
	}
	if pull(w.peers[0], "private/app") == nil {
		t.Error("an anonymous user pulled the private image")
	}
	if g.down.Store(true); pull(w.peers[1], "library/app") != nil {
		t.Error("a cached image could not be pulled while the registry was down")
	}
}
