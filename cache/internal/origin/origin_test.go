package origin

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

func TestScopeOf(t *testing.T) {
	for want, addresses := range map[Scope]string{
		Public: "203.0.113.7 2001:db8::1 64:ff9b::203.0.113.7 172.32.0.1",
		Site:   "10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 fd12::1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::",
		Machine: "127.0.0.1 127.9.9.9 ::1 0.0.0.0 0.1.2.3 :: ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::127.0.0.1 " +
			"169.254.1.1 fe80::1%eth0 224.0.0.1 255.255.255.255 fd00:ec2::1",
	} {
		for _, text := range strings.Fields(addresses) {
			if got := ScopeOf(netip.MustParseAddr(text)); got != want {
				t.Errorf("%s has scope %d, want %d", text, got, want)
			}
		}
	}
	if ScopeOf(netip.Addr{}) != Machine {
		t.Error("an unknown address is trusted")
	}
}

func TestCredentials(t *testing.T) {
	for want, names := range map[bool]string{
		true:  "Cookie Authorization X-Auth-Token X-Api-Key Apikey X-Nuget-Apikey Npm-Otp X-Amz-Security-Token X-Registry-Auth",
		false: "Accept User-Agent Npm-Session Npm-Auth-Type X-Request-Id Keep-Alive X-Github-Api-Version",
	} {
		for _, name := range strings.Fields(names) {
			if IsCredential(name) != want {
				t.Errorf("header %s: want %v", name, want)
			}
		}
	}
	for query, want := range map[string]bool{
		"a=1&access_token=2": true, "sig=1": true, "api_key=1": true, "X-Goog-Signature=1": true,
		"q=token": false, "author=me&keyword=a&design=1": false, "go-get=1": false,
	} {
		if HasCredential(query) != want {
			t.Errorf("query %s: want %v", query, want)
		}
	}
}

const helloDigest = "sha256:2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824"

func TestImageOf(t *testing.T) {
	for address, want := range map[string]Image{
		"https://r/v2/a/blobs/b/blobs/" + helloDigest + "?ns=x": {"https://r/v2/a/blobs/b", "https://r", "blobs", helloDigest, helloDigest},
		"https://r/hub/v2/a/manifests/latest":                   {"https://r/hub/v2/a", "https://r/hub", "manifests", "latest", ""},
		"https://r/v2/a/referrers/" + helloDigest:               {"https://r/v2/a", "https://r", "referrers", helloDigest, ""},
		"https://r/v2/a/blobs/uploads/1":                        {},
		"https://r/?/v2/a/blobs/" + helloDigest:                 {},
	} {
		if got := ImageOf(address); got != want {
			t.Errorf("%s: %+v", address, got)
		}
	}
}

func FuzzVerified(f *testing.F) {
	for _, content := range []string{"hello", "hellO", "hell", "hello!", ""} {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		got, err := io.ReadAll(Verified(io.NopCloser(iotest.OneByteReader(strings.NewReader(content))), helloDigest))
		if content == "hello" && (err != nil || string(got) != content) ||
			content != "hello" && (!errors.Is(err, ErrDigest) || len(got) >= max(1, len(content))) {
			t.Errorf("%q gave %q and %v", content, got, err)
		}
	})
}

func FuzzChallenge(f *testing.F) {
	f.Add(`service="s",scope="repository:a:pull,push"`)
	f.Fuzz(func(t *testing.T, rest string) {
		got, ok := Challenge(&Response{Status: 401, Header: http.Header{"Www-Authenticate": {"Basic", `bearer realm="r", ` + rest}}})
		if !strings.Contains(strings.ToLower(rest), "realm") && (!ok || got["realm"] != "r") {
			t.Errorf("got %v", got)
		}
	})
}

func TestOnlyTheFirstPeerWaitsLongForASilentOrigin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silent := func(ctx context.Context, _ Request) (*Response, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		probe := func(ctx context.Context, r Request) error {
			_, err := silent(ctx, r)
			return err
		}
		o := Options{Patience: 10 * time.Second, Logger: slog.New(slog.DiscardHandler)}
		second := newHealth(o, probe)
		defer second.close()
		o.Announce = func(_ context.Context, host string) { second.doubts.Add(host, time.Now()) }
		first := newHealth(o, probe)
		defer first.close()
		for i, step := range []struct {
			peer *health
			wait time.Duration
		}{{first, 30 * time.Second}, {first, 0}, {second, time.Second}, {second, 0}} {
			start := time.Now()
			_, err := step.peer.watch(t.Context(), Request{URL: &url.URL{Scheme: "http", Host: "a.test"}}, silent)
			if !errors.Is(err, ErrSilent) || time.Since(start) != step.wait {
				t.Errorf("request %d got %v after %v", i, err, time.Since(start))
			}
		}
	})
}
