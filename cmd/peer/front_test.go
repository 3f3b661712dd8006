package main

import (
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/kringle/kringle/server/dashboard"
	"github.com/kringle/kringle/testnet"
)

func TestRedisMetricsAndPageOfARunningPeer(t *testing.T) {
	binary, err := exec.LookPath("peer") // TestMain has put this binary there.
	if err != nil {
		t.Fatal(err)
	}
	r, err := testnet.StartProcesses(t.Context(), testnet.ProcessConfig{
		Binary: binary, Dir: t.TempDir(), Peers: 1, Flags: func(int) []string { return []string{"--redis", "127.0.0.1:0"} },
	})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	status, err := r.Client(1).Status(t.Context())
	if err != nil {
		t.Fatal(err)
	}

	rdb := goredis.NewClient(&goredis.Options{Addr: status.Services["redis"], Password: r.Token, ReadTimeout: time.Minute})
	defer rdb.Close()
	if err := rdb.IncrBy(t.Context(), "n", 42).Err(); err != nil {
		t.Fatal(err)
	}
	if value, err := r.Client(1).Get(t.Context(), "n"); string(value) != "42" {
		t.Errorf("the key that Redis wrote reads as %q, %v", value, err)
	}

	_, pass, _ := strings.Cut(dashboard.Link("", r.Token), "#pass=")
	for _, c := range []struct {
		path, secret string
		status       int
		has          string
	}{
		{"/metrics", r.Token, 200, `kringle_operations_total{kind="add",outcome="done"} 1`},
		{"/metrics", r.Token, 200, "kringle_redis_clients 1"},
		{"/metrics", r.Token, 200, "kringle_cache_objects 0"},
		{"/metrics", "", 401, ""},
		{"/", "", 200, "<title>Kringle ring</title>"},
		{"/ring/data/view", "", 401, ""},
		{"/ring/data/view", pass, 200, status.ID.String()},
		{"/ring/data/view", pass, 200, "cache_bytes_saved"},
		{"/v1/keys/n", pass, 401, ""},
	} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+status.API+c.path, nil)
		request.Header.Set("Authorization", "Bearer "+c.secret)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != c.status || !strings.Contains(string(body), c.has) {
			t.Errorf("%s: status %d and %.300q, want %d and %q", c.path, response.StatusCode, body, c.status, c.has)
		}
	}
}
