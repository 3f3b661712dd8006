// Package redis serves a ring's keys to Redis clients, in RESP2 and RESP3.
//
// Commands, transactions and scripts are strictly serializable, and those of one
// connection take effect in order. A command that is one operation goes straight to
// the store. All else runs here, against a view of the keys, and commits if what it
// has read is unchanged.
package redis

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/tokens"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pubsub"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/server/redis/script"
)

// MaxCommand is the size of the largest command: a value of kv.MaxBuffered
// bytes, and room for its key and options.
const MaxCommand = kv.MaxBuffered + 64<<10

// Store is the keys as one token sees them.
type Store interface {
	kv.Store
	kv.Transactor
	kv.Holder
	kv.Ranger
}

// Peer is what a Server uses of a *dht.Node.
type Peer interface {
	Store
	ID() guid.ID
	PublishAll(ctx context.Context, all []pubsub.Publication) error
	Subscribe(ctx context.Context, channel string) iter.Seq2[pubsub.Event, error]
	SubscribePrefix(ctx context.Context, prefix string) iter.Seq2[pubsub.Event, error]
	Ask(ctx context.Context, topic string, request []byte) (replies []ring.Reply, unreached []string, err error)
	HandleAsk(topic string, least ring.Role, h func(ctx context.Context, request []byte) []byte)
}

// Config is what a Server needs. Store and Token are required.
type Config struct {
	Store Peer
	// Token is the password. If it is empty, nobody gets in.
	Token string
	// Tokens, if set, admits applications too, each to the keys that its token allows.
	Tokens *tokens.Registry
	// MaxClients bounds the connections, 4,096 by default. So does the process's
	// limit on open files, of which all clients get half. A newcomer beyond either
	// takes the place of one that has not shown the token or has long been idle.
	MaxClients int
	// MaxMemory bounds the bytes of all clients' unanswered commands and unread
	// replies, 256 MiB by default. Beyond it the client with the most is dropped.
	MaxMemory int64
	// Patience is how long a client may take to show the token, or leave its
	// replies unread, 30 seconds by default.
	Patience time.Duration
	// ScriptTime is how long a script may run, 5 seconds by default.
	ScriptTime time.Duration
	Logger     *slog.Logger
}

// Stats counts what a Server has and has done.
type Stats struct {
	Clients  int
	Commands uint64
	// Dropped counts the connections that were refused or ended at a limit.
	Dropped uint64
}

// Server answers Redis clients.
type Server struct {
	cfg      Config
	listener net.Listener
	started  time.Time
	stop     context.CancelFunc
	lanes    lanes
	pools    pools
	engine   *script.Engine
	scripts  *scripts
	hub      *hub
	// dropLog keeps a flood of strangers from filling the log.
	dropLog *rate.Limiter

	held     atomic.Int64
	refusing atomic.Int32
	commands atomic.Uint64
	dropped  atomic.Uint64
	closing  atomic.Bool
	running  sync.WaitGroup

	mu     sync.Mutex
	conns  map[*conn]struct{}
	lastID int64
}

// Serve answers the clients of l in the background, until Shutdown. For TLS,
// pass a listener from crypto/tls.
func Serve(l net.Listener, cfg Config) *Server {
	cfg.MaxClients = cmp.Or(cfg.MaxClients, 4096)
	cfg.MaxMemory = cmp.Or(cfg.MaxMemory, 256<<20)
	cfg.Patience = cmp.Or(cfg.Patience, 30*time.Second)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{
		cfg: cfg, listener: l, started: time.Now(), stop: stop, conns: map[*conn]struct{}{},
		lanes: lanes{ctx: ctx, byKey: map[laneKey]*lane{}, lostAt: map[laneKey]time.Time{}}, hub: newHub(ctx, cfg.Store),
		pools:  pools{ctx: ctx, waiting: map[poolKey][]*job{}},
		engine: script.NewEngine(cmp.Or(cfg.ScriptTime, script.MaxTime)), scripts: newScripts(),
		dropLog: rate.NewLimiter(1, 100),
	}
	s.running.Go(s.accept)
	return s
}

// Stats returns the server's counters.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Stats{Clients: len(s.conns), Commands: s.commands.Load(), Dropped: s.dropped.Load()}
}

// Shutdown stops reading commands, and closes each connection once those under
// way are answered or ctx has ended.
func (s *Server) Shutdown(ctx context.Context) {
	s.closing.Store(true)
	s.listener.Close()
	s.each(func(c *conn) { _ = c.socket.SetReadDeadline(time.Now()) })
	stop := context.AfterFunc(ctx, func() {
		s.each(func(c *conn) { c.abort() })
		s.stop()
	})
	defer stop()
	defer s.stop()
	s.running.Wait()
}

func (s *Server) each(f func(*conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		f(c)
	}
}
