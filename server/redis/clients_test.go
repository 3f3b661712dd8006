package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

func (s *Server) port() string { return fmt.Sprint(s.listener.Addr().(*net.TCPAddr).Port) }

func output(t *testing.T, stdin, name string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program(t, name), args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, out)
	}
	return string(out)
}

func TestRedisCLI(t *testing.T) {
	login := []string{"-h", "127.0.0.1", "-p", serve(t, Config{}).port(), "-a", token, "--no-auth-warning"}
	for _, c := range []struct{ stdin, args, want string }{
		{"", "set greeting hello ex 1000", "OK\n"},
		{"", "-3 mget greeting absent", "hello\n\n"},
		{"incr n\nincrby n 41\n", "", "1\n42\n"},
		{strings.Repeat(encode("INCR", "n"), 100), "--pipe", "errors: 0, replies: 100\n"},
		{"", "get n", "142\n"},
		{"", "--scan --pattern g*", "greeting\n"},
		{"", "--bigkeys", "2 strings with 8 bytes"},
	} {
		if got := output(t, c.stdin, "redis-cli", slices.Concat(login, strings.Fields(c.args))...); !strings.Contains(got, c.want) {
			t.Errorf("redis-cli %s prints %q, want %q", c.args, got, c.want)
		}
	}
}

func TestRedisBenchmark(t *testing.T) {
	server := serve(t, Config{})
	got := output(t, "", "redis-benchmark", "-h", "127.0.0.1", "-p", server.port(), "-a", token,
		"-t", "ping,set,get,incr", "-n", "400", "-c", "8", "--csv")
	if strings.Count(got, "\n") != 6 || strings.Contains(got, "WARN") {
		t.Errorf("redis-benchmark prints:\n%s", got)
	}
	server.member(t).expect("GET counter:__rand_int__", "$400")
}

func TestGoRedisOverTLS(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	defer certified.Close()
	l, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: certified.TLS.Certificates})
	if err != nil {
		t.Fatal(err)
	}
	server := Serve(l, Config{Store: newRing(t, 1)[0], Token: token})
	defer server.Shutdown(t.Context())

	for _, protocol := range []int{2, 3} {
		ctx := t.Context()
		client := goredis.NewClient(&goredis.Options{
			Addr: l.Addr().String(), Password: token, Protocol: protocol, ClientName: "test", ReadTimeout: patience,
			TLSConfig: certified.Client().Transport.(*http.Transport).TLSClientConfig,
		})
		defer client.Close()
		pipe := client.Pipeline()
		taken, again := pipe.SetNX(ctx, "n", 40, time.Hour), pipe.SetNX(ctx, "n", 0, time.Hour)
		sum, ttl, values := pipe.IncrBy(ctx, "n", 2), pipe.TTL(ctx, "n"), pipe.MGet(ctx, "n", "absent")
		if _, err := pipe.Exec(ctx); err != nil {
			t.Fatal(err)
		}
		if !taken.Val() || again.Val() || sum.Val() != 42 || ttl.Val().Round(10*time.Minute) != time.Hour ||
			!slices.Equal(values.Val(), []any{"42", nil}) {
			t.Errorf("RESP%d: %v; %v; %v; %v; %v", protocol, taken, again, sum, ttl, values)
		}
		scan := client.Scan(ctx, 0, "", 0).Iterator()
		if keys := slices.Collect(scan.Vals(ctx)); !slices.Equal(keys, []string{"n"}) || scan.Err() != nil {
			t.Errorf("RESP%d: the scan finds %q, %v", protocol, keys, scan.Err())
		}
		if value, err := client.GetDel(ctx, "n").Result(); value != "42" || err != nil {
			t.Errorf("RESP%d: GETDEL returns %q, %v", protocol, value, err)
		}
		if err := client.Get(ctx, "n").Err(); !errors.Is(err, goredis.Nil) {
			t.Errorf("RESP%d: an absent key gives %v", protocol, err)
		}
	}
}
