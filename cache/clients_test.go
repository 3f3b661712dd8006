package cache_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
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
