package client_test

import (
	"context"
	"errors"
	"io"
	"iter"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/internal/tokens"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pubsub"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/server/api"
	"github.com/kringle/kringle/testnet"
)

// members is a ring in which each peer has an API, and a token of its own.
type members struct {
	*testnet.Local
	t         *testing.T
	endpoints []string
	owner     *client.Client
}

func startMembers(t *testing.T, n int) *members {
	m := &members{Local: testnet.ForTest(t, n, dht.Config{}), t: t}
	for _, node := range m.Nodes() {
		token, ln := must(api.EnsureToken(node.Dir())), must(net.Listen("tcp", "127.0.0.1:0"))
		server := must(api.New(api.Config{Store: node, Ring: node, Token: token, Tokens: must(tokens.Open(node, slog.New(slog.DiscardHandler)))}))
		go func() { _ = server.Serve(ln) }()
		t.Cleanup(func() { server.Shutdown(t.Context()) })
		m.endpoints = append(m.endpoints, ln.Addr().String())
		if m.owner == nil {
			m.owner = m.connect(ln.Addr().String(), token)
		}
	}
	return m
}

func (m *members) connect(endpoint, token string) *client.Client {
	c := must(client.New(endpoint, token))
	m.t.Cleanup(func() { c.Close() })
	return c
}

// app makes a token at the first peer, and uses it at the last.
func (m *members) app(token ring.Token) *client.Client {
	return m.connect(m.endpoints[len(m.endpoints)-1], must(m.owner.CreateToken(m.t.Context(), token)))
}

func pull[T any](t *testing.T, items iter.Seq2[T, error]) func() (T, error) {
	next, stop := iter.Pull2(items)
	t.Cleanup(stop)
	return func() (T, error) {
		item, err, _ := next()
		return item, err
	}
}

func fails(t *testing.T, what string, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("%s: got %v, want %v", what, err, kind)
	}
}

func errOf[T any](_ T, err error) error { return err }

func TestPrefixConfinesEveryOperation(t *testing.T) {
	t.Parallel()
	ctx, m := t.Context(), startMembers(t, 2)
	app := m.app(ring.Token{Name: "app", Prefix: "app/"})
	changes, messages := pull(t, app.Watch(ctx, "", true)), pull(t, app.Subscribe(ctx, "news"))
	must(changes())
	must(messages())
	for _, key := range []string{"other", "app/", "app"} {
		must(m.owner.Put(ctx, key, []byte("secret")))
		check(m.owner.Publish(ctx, key, []byte("secret")))
	}
	check(m.owner.Publish(ctx, "news", []byte("secret")))
	for _, key := range []string{"other", "../other", "app"} {
		fails(t, "get", errOf(app.Get(ctx, key)), kv.ErrNotFound)
		fails(t, "open", errOf(app.Open(ctx, kv.Op{Key: key})), kv.ErrNotFound)
		check(app.Remove(ctx, key))
	}
	fails(t, "the empty key", errOf(app.Get(ctx, "")), kv.ErrInvalid)
	must(m.owner.Get(ctx, "other"))

	must(app.Write(ctx, kv.Op{Key: "k"}, strings.NewReader("v"), 1))
	must(m.owner.Get(ctx, "app/k"))
	if e := must(changes()); e.Key != "k" {
		t.Errorf("the watch shows %q", e.Key)
	}
	var seen []string
	for e, err := range app.List(ctx, "") {
		seen = append(seen, must(e, err).Key)
	}
	page, _, err := app.Scan(ctx, "", 0, 100)
	if !slices.Equal(seen, []string{"k"}) || len(page) != 1 || page[0].Key != "k" {
		t.Errorf("listed %q, scanned %v, %v", seen, page, err)
	}
	check(m.owner.Publish(ctx, "app/news", []byte("ours")))
	e := must(messages())
	for e.Kind == pubsub.Gap {
		e = must(messages())
	}
	if string(e.Data) != "ours" {
		t.Errorf("the channel brought %q", e.Data)
	}
	defer must(app.Lock(ctx, "job", kv.LockOptions{})).Unlock()
	fails(t, "the same lock", errOf(m.owner.Lock(ctx, "app/job", kv.LockOptions{NoWait: true})), kv.ErrCondition)

	reader := m.app(ring.Token{Name: "reader", ReadOnly: true})
	must(reader.Get(ctx, "other"))
	for kind := kv.Put; kind <= kv.Touch; kind++ {
		fails(t, "a write", errOf(reader.Do(ctx, kv.Op{Kind: kind, Key: "other"})), kv.ErrDenied)
	}
	fails(t, "a streamed write", errOf(reader.Write(ctx, kv.Op{Key: "k"}, strings.NewReader("v"), 1)), kv.ErrDenied)
	fails(t, "a lock", errOf(reader.Lock(ctx, "job", kv.LockOptions{})), kv.ErrDenied)
	fails(t, "a message", reader.Publish(ctx, "news", nil), kv.ErrDenied)
	fails(t, "an export", errOf(app.Export(ctx, io.Discard)), kv.ErrDenied)
	fails(t, "a ticket", errOf(app.Invite(ctx, ring.Invitation{})), kv.ErrDenied)
	fails(t, "another token", errOf(app.CreateToken(ctx, ring.Token{Name: "more"})), kv.ErrDenied)
	fails(t, "the status", app.Call(ctx, http.MethodGet, "/v1/status", nil, nil), kv.ErrDenied)
}

func TestNoKeyOfATokenWithAKeyTTLLastsForever(t *testing.T) {
	t.Parallel()
	ctx, app := t.Context(), startMembers(t, 1).app(ring.Token{Name: "cache", KeyTTL: time.Hour})
	for _, step := range []struct {
		op   kv.Op
		want time.Duration
	}{
		{kv.Op{Kind: kv.Put, Key: "a"}, time.Hour},
		{kv.Op{Kind: kv.Put, Key: "a", TTL: 5 * time.Hour}, 5 * time.Hour},
		{kv.Op{Kind: kv.Put, Key: "a", KeepTTL: true}, 5 * time.Hour},
		{kv.Op{Kind: kv.Put, Key: "a", KeepTTL: true, Value: make([]byte, kv.MaxInline+1)}, 5 * time.Hour},
		{kv.Op{Kind: kv.Touch, Key: "a"}, time.Hour},
		{kv.Op{Kind: kv.Put, Key: "b", KeepTTL: true}, time.Hour},
		{kv.Op{Kind: kv.Put, Key: "c", KeepTTL: true, If: kv.IfAbsent}, time.Hour},
		{kv.Op{Kind: kv.Put, Key: "d", KeepTTL: true, Value: make([]byte, kv.MaxInline+1)}, time.Hour},
		{kv.Op{Kind: kv.Add, Key: "e", Delta: 1}, time.Hour},
	} {
		must(app.Do(ctx, step.op))
		if got := must(app.Do(ctx, kv.Op{Kind: kv.Stat, Key: step.op.Key})).TTL; got.Round(time.Hour) != step.want {
			t.Errorf("after kind %d on %s, the TTL is %v, want %v", step.op.Kind, step.op.Key, got, step.want)
		}
	}
}

func TestEndOfATokenEndsItsConnections(t *testing.T) {
	t.Parallel()
	ctx, m := t.Context(), startMembers(t, 2)
	secret := must(m.owner.CreateToken(ctx, ring.Token{Name: "app"}))
	fails(t, "the same name", errOf(m.owner.CreateToken(ctx, ring.Token{Name: "app"})), kv.ErrCondition)
	if saved := must(os.ReadFile(filepath.Join(m.Dir(1), "tokens.setting"))); strings.Contains(string(saved), secret[len(secret)-20:]) {
		t.Error("the secret is stored")
	}
	app := m.connect(m.endpoints[1], " "+strings.ToUpper(secret)+"\r\n")
	must(app.Put(ctx, "k", nil))
	changes := pull(t, app.Watch(ctx, "k", false))
	must(changes())
	check(m.owner.RevokeToken(ctx, "app"))
	fails(t, "the watch", errOf(changes()), kv.ErrDenied)
	if _, err := app.Get(ctx, "k"); err == nil {
		t.Error("a revoked token reads")
	}

	brief := m.app(ring.Token{Name: "brief", Expires: time.Now().Add(2 * time.Second)})
	waiting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var last error
	for _, last = range brief.Subscribe(waiting, "news") {
	}
	fails(t, "an expired token", last, kv.ErrDenied)

	// A server of another ring never sees the token.
	stranger := startMembers(t, 1)
	stranger.app(ring.Token{Name: "app"})
	if _, err := m.connect(stranger.endpoints[0], secret).Get(ctx, "k"); err == nil || !strings.Contains(err.Error(), "no member of this token's ring") {
		t.Errorf("at another ring: %v", err)
	}
}
