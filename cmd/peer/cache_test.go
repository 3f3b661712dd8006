package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/testnet"
)

// runCache runs a command in this process, and returns all that it wrote.
func runCache(t *testing.T, want int, args ...string) string {
	t.Helper()
	var out bytes.Buffer
	if code := run(t.Context(), args, strings.NewReader(""), &out, &out); code != want {
		t.Fatalf("%v exited with %d, want %d: %s", args, code, want, &out)
	}
	return out.String()
}

func TestCacheFlagsAreChecked(t *testing.T) {
	dir := t.TempDir() + "/peer"
	for flag, hint := range map[string]string{
		"--mirror=https://a.test/?a=b":                "HOST:PORT",
		"--mirror=127.0.0.1:0":                        "HOST:PORT=URL",
		"--mirror=127.0.0.1:0=a.test":                 "not an upstream",
		"--mirror=127.0.0.1:0=https://me:word@a.test": "has a password",
		"--mirrors=7422":                              "HOST:PORT",
		"--parent-proxy=socks5://me:word@a.test":      "needs a URL",
		"--proxy=3128":                                "HOST:PORT",
		"--cache-size=lots":                           "not a size",
		"--cache-size=-1GB":                           "not a size",
		"--allow=10.0.0.0/33":                         "not an address",
	} {
		if out := runCache(t, 2, "up", "--data", dir, "--listen", "127.0.0.1:0", flag); !strings.Contains(out, hint) || strings.Contains(out, ":word") {
			t.Errorf("%s: %s", flag, out)
		}
	}
	runCache(t, 2, "cache", "purge", "--data", dir)
	runCache(t, 2, "cache", "purge", "--data", dir, "--all", "http://a.test/")
}

func TestCacheOnRealProcesses(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it freezes a peer with a signal")
	}
	t.Parallel()
	check := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	var fetches atomic.Int64
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fetches.Add(1)
		w.Header().Set("Cache-Control", "max-age=3600")
		_, _ = io.WriteString(w, r.URL.Path)
	}))
	defer origin.Close()
	binary, err := testnet.Build(t.TempDir())
	check(err)
	ring, err := testnet.StartProcesses(t.Context(), testnet.ProcessConfig{
		Binary: binary, Dir: t.TempDir(), Peers: 3,
		Flags: func(int) []string {
			return []string{"--mirrors", "127.0.0.1:0", "--mirror", "127.0.0.1:0=" + origin.URL, "--cache-size", "1MB"}
		},
	})
	check(err)
	defer ring.Close()
	download := func(n int, path string) (outcome string) {
		status, err := ring.Client(n).Status(t.Context())
		check(err)
		resp, err := http.Get("http://" + status.Services["mirror "+origin.URL] + path)
		check(err)
		defer resp.Body.Close()
		if body, err := io.ReadAll(resp.Body); string(body) != path {
			t.Fatalf("got %q, %v", body, err)
		}
		return resp.Header.Get("Cache-Status")
	}
	for n := 1; n <= 3; n++ {
		download(n, "/a")
	}
	var stats cache.RingStats
	check(json.Unmarshal([]byte(runCache(t, 0, "cache", "stats", "--json", "--data", ring.Dir(1))), &stats))
	if stats.Misses < 1 || stats.Misses > fetches.Load() || stats.Misses+stats.Hits() != 3 || stats.Objects != 3 || stats.Capacity != 3e6 {
		t.Errorf("after %d fetches: %+v", fetches.Load(), stats)
	}

	check(ring.Stop(2))
	check(ring.Start(t.Context(), 2))
	if outcome := download(2, "/a"); !strings.Contains(outcome, "detail=disk") {
		t.Errorf("after a restart: %s", outcome)
	}
	check(ring.Settle(t.Context()))
	if out := runCache(t, 0, "cache", "purge", origin.URL+"/a", "--data", ring.Dir(2)); !strings.Contains(out, "3 copies from 3 peers") {
		t.Errorf("purge says: %s", out)
	}
	if outcome := download(3, "/a"); !strings.Contains(outcome, "fwd=uri-miss") {
		t.Errorf("after a purge: %s", outcome)
	}

	for i, step := range []struct {
		command string
		code    int
		output  string
	}{
		{"mirror add files " + origin.URL + " --tool go --max-age 5m", 0, "under /files/"},
		{"mirror add files " + origin.URL, 4, "--replace"},
		{"mirror add other --login-stdin", 2, "standard input"},
		{"mirror list", 0, "max age 5m"},
		{"mirror env", 0, "export GOPROXY='http://127.0.0.1:"},
		{"cache fetch files/b ftp://a", 1, "1 new to the ring"},
		{"cache pin files/b", 0, "0 new to the ring"},
		{"cache pin", 0, origin.URL + "/b"},
		{"cache list files/b", 0, "pinned"},
		{"cache log --no-follow", 0, "GET " + origin.URL + "/a"},
		{"cache unpin files/b", 0, ""},
		{"cache purge --prefix files", 0, "from 3 peers"},
		{"cache purge files/b", 3, "nothing in the cache matches"},
		{"mirror remove files", 0, ""},
		{"mirror remove files", 3, "no mirror"},
	} {
		if out := runCache(t, step.code, append(strings.Fields(step.command), "--data", ring.Dir(1+i%3))...); !strings.Contains(out, step.output) {
			t.Errorf("%s: %s", step.command, out)
		}
	}

	// A third of these have the frozen peer for their home.
	check(ring.Freeze(3))
	var slowest time.Duration
	for i := range 30 {
		start := time.Now()
		download(1, fmt.Sprint("/", i))
		slowest = max(slowest, time.Since(start))
	}
	t.Logf("with a frozen peer, the slowest answer took %v", slowest)
}
