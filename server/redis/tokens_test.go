package redis_test

import (
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/internal/tokens"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/server/redis"
	"github.com/kringle/kringle/testnet"
)

func TestApplicationHasADatabaseOfItsOwn(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, node := t.Context(), testnet.ForTest(t, 1, dht.Config{}).Node(0)
	registry, err := tokens.Open(node, slog.New(slog.DiscardHandler))
	must(err)
	secret, err := registry.Create(ctx, ring.Token{Name: "app", Prefix: "app/", KeyTTL: time.Hour})
	must(err)
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	defer redis.Serve(ln, redis.Config{Store: node, Token: "the peer's own", Tokens: registry}).Shutdown(ctx)
	_, err = node.Put(ctx, "other", []byte("secret"))
	must(err)

	db := goredis.NewClient(&goredis.Options{Addr: ln.Addr().String(), Username: "app", Password: secret, PoolSize: 1, ReadTimeout: time.Minute})
	defer db.Close()
	must(db.Set(ctx, "set", "v", 0).Err())
	must(db.Incr(ctx, "counted").Err())
	must(db.Append(ctx, "appended", "v").Err())
	must(db.Persist(ctx, "set").Err())
	keys := db.Keys(ctx, "*").Val()
	slices.Sort(keys)
	if !slices.Equal(keys, []string{"appended", "counted", "set"}) || db.DBSize(ctx).Val() != 3 || db.Exists(ctx, "other").Val() != 0 {
		t.Errorf("the application sees %q", keys)
	}
	for _, key := range keys {
		if ttl := db.TTL(ctx, key).Val(); ttl.Round(time.Hour) != time.Hour {
			t.Errorf("%s has the TTL %v", key, ttl)
		}
	}
	if err := db.Do(ctx, "AUTH", "the peer's own").Err(); err == nil || !strings.Contains(err.Error(), "another token") {
		t.Errorf("a change of token: %v", err)
	}
	must(registry.Revoke(ctx, "app"))
	if err := db.Get(ctx, "set").Err(); err == nil {
		t.Error("a revoked token reads")
	}
}
