package redis

import (
	"log/slog"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/tokens"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/server/redis/script"
)

// serveTokens returns a server, and what logs in with a new token.
func serveTokens(t *testing.T) (*Server, func(ring.Token) *probe) {
	node := newRing(t, 1)[0]
	registry, err := tokens.Open(node, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	server := serve(t, Config{Store: node, Tokens: registry})
	return server, func(token ring.Token) *probe {
		secret, err := registry.Create(t.Context(), token)
		if err != nil {
			t.Fatal(err)
		}
		p := server.stranger(t)
		p.expect("AUTH "+token.Name+" "+secret, "+OK")
		return p
	}
}

func TestApplicationHasADatabaseOfItsOwn(t *testing.T) {
	server, logIn := serveTokens(t)
	owner, app := server.member(t), logIn(ring.Token{Name: "app", Prefix: "app/", KeyTTL: time.Hour})
	owner.expect("EVAL redis.call('set','other','secret') 0", "nil")
	app.send("SET set v", "TTL set", "INCR counted", "APPEND appended v", "PERSIST set", "COPY set copied")
	app.replies("+OK", ":3...", ":1", ":1", ":1", ":1")
	app.converse(`
		TTL set => :3...
		TTL counted => :3...
		TTL appended => :3...
		TTL copied => :3...
		DBSIZE => :4
		KEYS *nted => *[$counted]
		EVAL return(redis.call('get','other')) 0 => nil
		EVALSHA ` + script.SHA("redis.call('set','other','secret')") + ` 0 => -NOSCRIPT...
		AUTH ` + token + ` => -ERR this connection has logged in with another token...`)
	owner.converse(`
		GET app/counted => $1
		FLUSHDB => -NOPERM FLUSHDB would remove every key of the ring; log in with a token from ` + "`peer token create...")
	logIn(ring.Token{Name: "all"}).expect("FLUSHALL", "-NOPERM FLUSHALL would remove...")
	app.expect("FLUSHDB ASYNC", "+OK")
	owner.expect("KEYS *", "*[$other]")

	if err := server.cfg.Tokens.Revoke(t.Context(), "app"); err != nil {
		t.Fatal(err)
	}
	app.replies("closed")
}

func TestReadOnlyTokenChangesNothing(t *testing.T) {
	server, logIn := serveTokens(t)
	server.member(t).expect("SET app/k 1", "+OK")
	p := logIn(ring.Token{Name: "reader", Prefix: "app/", ReadOnly: true})
	p.send("GET k", "INCR k", "MGET k l", "EVAL return(redis.call('del','k')) 0", "EVAL return(redis.call('get','k')) 0", "PUBLISH c m", "FLUSHDB", "GET k")
	p.replies("$1", "-NOPERM...", "*[$1 nil]", "-NOPERM...", "$1", "-NOPERM...", "-NOPERM...", "$1")
}

func TestApplicationHasChannelsOfItsOwn(t *testing.T) {
	server, logIn := serveTokens(t)
	owner, app, other := server.member(t), logIn(ring.Token{Name: "app", Prefix: "a*/"}), logIn(ring.Token{Name: "other", Prefix: "ab/"})
	app.converse(`
		PSUBSCRIBE * => *[$psubscribe $* :1]
		SUBSCRIBE named => *[$subscribe $named :2]`)
	other.converse(`
		PUBSUB CHANNELS => *[]
		PUBLISH named foreign => :0`)
	owner.converse(`
		PUBSUB CHANNELS => *[$a*/named]
		PUBLISH named foreign => :0
		PUBLISH a*/news ours => :1`)
	app.replies("*[$pmessage $* $news $ours]")
}
