// Package redis serves a ring's keys to Redis clients, in RESP2 and RESP3.
//
// A command on one key is linearizable. Pipelined commands run concurrently,
// but in order on each key, and their replies come in order. Commands that
// would have to be atomic across keys are refused.
package redis

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/internal/tokens"
	"github.com/kringle/kringle/kv"
)

// MaxCommand is the size of the largest command: a value of kv.MaxBuffered
// bytes, and room for its key and options.
const MaxCommand = kv.MaxBuffered + 64<<10

const maxRefusing = 16

// Config is what a Server needs. Store and Token are required.
type Config struct {
	Store kv.Store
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
	Logger   *slog.Logger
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
	turns    turns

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
	s := &Server{cfg: cfg, listener: l, started: time.Now(), conns: map[*conn]struct{}{}}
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
	stop := context.AfterFunc(ctx, func() { s.each((*conn).abort) })
	defer stop()
	s.running.Wait()
}

func (s *Server) each(f func(*conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		f(c)
	}
}

func (s *Server) accept() {
	for {
		socket, err := s.listener.Accept()
		switch {
		case err == nil:
			s.admit(socket)
		case s.closing.Load() || errors.Is(err, net.ErrClosed):
			return
		default:
			// Most often the process is out of files, which passes.
			s.cfg.Logger.Warn("cannot accept a Redis client", "error", err)
			time.Sleep(time.Second)
		}
	}
}

func (s *Server) admit(socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Load() {
		socket.Close()
		return
	}
	granted := len(s.conns) < s.cfg.MaxClients && budget.Redis.Take()
	if !granted {
		s.dropped.Add(1)
		if !s.makeRoom() {
			s.refuse(socket)
			return
		}
		budget.Redis.Add(1) // It takes the victim's descriptor.
	}
	s.lastID++
	c := newConn(s, socket, s.lastID)
	s.conns[c] = struct{}{}
	s.running.Go(func() {
		c.serve()
		budget.Redis.Release()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, c)
	})
}

// refuse tells a client why, unless too many are being told: each holds a descriptor.
func (s *Server) refuse(socket net.Conn) {
	if s.refusing.Load() >= maxRefusing {
		socket.Close()
		return
	}
	s.refusing.Add(1)
	s.running.Go(func() {
		defer s.refusing.Add(-1)
		defer socket.Close()
		_ = socket.SetDeadline(time.Now().Add(linger))
		_, _ = socket.Write([]byte("-ERR max number of clients reached\r\n"))
	})
}

// makeRoom drops the oldest stranger or else the client that has been idle the
// longest, so that neither can keep a working client out.
func (s *Server) makeRoom() bool {
	var stranger, idler *conn
	idleSince := time.Now().Add(-2 * s.cfg.Patience).UnixNano()
	for c := range s.conns {
		if !c.member.Load() {
			if stranger == nil || c.id < stranger.id {
				stranger = c
			}
		} else if at := c.answered.Load(); at < idleSince && c.holding() == 0 {
			idler, idleSince = c, at
		}
	}
	victim := cmp.Or(stranger, idler)
	if victim == nil {
		return false
	}
	victim.abort()
	delete(s.conns, victim)
	return true
}

// shed drops the clients that hold the most memory until the rest fit. To make
// everyone wait instead would let one client that reads nothing starve all.
func (s *Server) shed() {
	if s.held.Load() <= s.cfg.MaxMemory {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.held.Load() > s.cfg.MaxMemory {
		var victim *conn
		most := 0
		for c := range s.conns {
			if held := c.holding(); held > most {
				victim, most = c, held
			}
		}
		if victim == nil {
			return
		}
		victim.abort()
		s.dropped.Add(1)
		// This may be the peer's event loop, which must not wait for a log.
		go s.cfg.Logger.Warn("dropped a Redis client that held too much memory; pipeline fewer large values",
			"client", victim.socket.RemoteAddr().String(), "bytes", most)
	}
}
