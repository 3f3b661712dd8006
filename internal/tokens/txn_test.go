package tokens_test

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/internal/tokens"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/testnet"
)

func TestTransactionsAreConfined(t *testing.T) {
	want := func(err, kind error) {
		t.Helper()
		if !errors.Is(err, kind) {
			t.Fatalf("got %v, want %v", err, kind)
		}
	}
	ctx, node := t.Context(), testnet.ForTest(t, 1, dht.Config{}).Node(0)
	registry, err := tokens.Open(node, slog.New(slog.DiscardHandler))
	want(err, nil)
	grant := func(token ring.Token) *tokens.Grant {
		secret, err := registry.Create(ctx, token)
		want(err, nil)
		return registry.Grant(ctx, secret)
	}
	app, reader := grant(ring.Token{Name: "app", Prefix: "app/", KeyTTL: time.Hour}), grant(ring.Token{Name: "reader", ReadOnly: true})
	_, err = node.Put(ctx, "a", []byte("another's"))
	want(err, nil)

	txn := kv.Txn{Then: []kv.Op{{Kind: kv.Put, Key: "a", KeepTTL: true}, {Kind: kv.Put, Key: "b"}}}
	_, err = app.Transact(ctx, txn)
	want(err, kv.ErrInvalid)
	txn.If = []kv.Compare{{Key: "a", If: kv.IfAbsent}}
	_, err = reader.Transact(ctx, txn)
	want(err, kv.ErrDenied)
	_, err = app.Transact(ctx, txn)
	want(err, nil)
	for _, key := range []string{"app/a", "app/b"} {
		if r, err := node.Do(ctx, kv.Op{Key: key}); r.TTL.Round(time.Hour) != time.Hour {
			t.Errorf("%s has the TTL %v: %v", key, r.TTL, err)
		}
	}
}
