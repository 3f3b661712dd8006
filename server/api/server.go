// Package api serves a peer's HTTP API, which openapi.yaml describes.
package api

import (
	"context"
	"crypto/tls"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/kringle/kringle/internal/access"
	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/internal/tokens"
	"github.com/kringle/kringle/kv"
)

//go:embed openapi.yaml
var openAPI []byte

// Config is what a Server needs.
type Config struct {
	// Store, if set, adds the routes of keys.
	Store kv.Database
	// Ring, if set, adds the routes that report on the ring and change it.
	Ring Ring
	// Token is what clients must show. TLS is derived from it too.
	Token string
	// Tokens, if set, admits applications to the routes of keys, locks and channels.
	Tokens *tokens.Registry
	Limits Limits
	Logger *slog.Logger
}

// Server is the HTTP API of one peer.
type Server struct {
	store  kv.Database
	ring   Ring
	token  []byte
	limits Limits
	tls    *tls.Config
	http   *http.Server
	mux    *http.ServeMux
	tokens *tokens.Registry
	// audiences tells for each pattern who may use it.
	audiences map[string]audience

	conns          *connTable
	memory         *budget.Memory
	watches, pipes *semaphore.Weighted
	// lasting bounds the connections of pipes and streams together, by file descriptors.
	lasting *semaphore.Weighted

	// stopping ends the requests that would never end by themselves.
	stopping context.Context
	stop     context.CancelFunc
}

var errStopping = fmt.Errorf("%w: the peer is stopping", kv.ErrUnavailable)

// New returns a server to which routes may be added until Serve.
func New(cfg Config) (*Server, error) {
	token, err := access.CleanToken(cfg.Token)
	if err != nil {
		return nil, err
	}
	authority, err := access.NewAuthority(token)
	if err != nil {
		return nil, err
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	limits := cfg.Limits.withDefaults()
	s := &Server{
		store: cfg.Store, ring: cfg.Ring, token: []byte(token), limits: limits, tls: authority.Server(cfg.Tokens.Authority),
		tokens: cfg.Tokens,
		mux:    http.NewServeMux(), audiences: map[string]audience{},
		conns:   &connTable{limit: limits.Connections},
		memory:  budget.Values,
		watches: semaphore.NewWeighted(maxWatches),
		lasting: semaphore.NewWeighted(int64(budget.ClientLimit() * 7 / 8)),
		pipes:   semaphore.NewWeighted(limits.pipes()),
	}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.http = &http.Server{
		Handler:           http.HandlerFunc(s.serve),
		ReadHeaderTimeout: limits.Stall / 3,
		ReadTimeout:       limits.Stall,
		IdleTimeout:       4 * limits.Stall,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelWarn),
		Protocols:         new(http.Protocols),
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: 1024, MaxReadFrameSize: 16 << 10},
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, c)
		},
	}
	s.http.Protocols.SetHTTP1(true)
	// For the streams of a Go client. TLS is beneath package http, in conn.
	s.http.Protocols.SetUnencryptedHTTP2(true)
	s.HandlePublic("GET "+access.ProofPath, handler(s.prove))
	s.HandlePublic("GET /openapi.yaml", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(openAPI)
	}))
	if s.store != nil {
		s.keyRoutes()
	}
	if s.ring != nil {
		s.ringRoutes()
		s.tokenRoutes()
	}
	return s, nil
}

// Handle serves a pattern of http.ServeMux to those who show the token.
func (s *Server) Handle(pattern string, h http.Handler) {
	s.mux.Handle(pattern, h)
	s.audiences[pattern] = owner
}

// HandlePublic serves a pattern to all.
func (s *Server) HandlePublic(pattern string, h http.Handler) {
	s.mux.Handle(pattern, h)
	s.audiences[pattern] = everyone
}

// Serve answers on ln until Shutdown. Beyond loopback it speaks only TLS.
func (s *Server) Serve(ln net.Listener) error {
	err := s.http.Serve(&listener{Listener: ln, server: s, plain: access.Loopback(ln.Addr().String())})
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// Shutdown refuses new requests and waits for those under way. When ctx ends,
// it cuts them off. Call it once.
func (s *Server) Shutdown(ctx context.Context) {
	s.stop()
	s.conns.closeStrangers()
	defer context.AfterFunc(ctx, s.conns.closeAll)()
	_ = s.http.Shutdown(ctx)
	// Each pipe gives back its place as it ends.
	_ = s.pipes.Acquire(ctx, s.limits.pipes())
	s.conns.closeAll()
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	r = shieldName(r)
	_, pattern := s.mux.Handler(r)
	c := r.Context().Value(connKey{}).(*conn)
	who, grant := s.identify(r)
	if who != everyone {
		s.conns.use(c, 1)
		defer s.conns.use(c, -1)
	}
	if grant != nil {
		defer grant.OnEnd(func() { c.Close() })()
		r = withGrant(r, grant)
	}
	switch {
	case who == everyone && s.audiences[pattern] != everyone:
		w.Header().Set("WWW-Authenticate", `Bearer realm="kringle"`)
		w.Header().Set("Connection", "close")
		fail(w, errWrongToken)
	case pattern == "":
		s.noRoute(w, r)
	case who > s.audiences[pattern]:
		fail(w, errOwnerOnly)
	default:
		s.mux.ServeHTTP(w, r)
	}
}

// noRoute answers with a code of its own, which no client takes for an absent key.
func (s *Server) noRoute(w http.ResponseWriter, r *http.Request) {
	allowed := slices.DeleteFunc([]string{"GET", "HEAD", "PUT", "POST", "DELETE"}, func(method string) bool {
		_, pattern := s.mux.Handler(&http.Request{Method: method, URL: r.URL})
		return pattern == ""
	})
	if len(allowed) == 0 {
		fail(w, &rpc.Error{Code: rpc.NoRoute, Message: "this peer has no such route; see /openapi.yaml"})
		return
	}
	list := strings.Join(allowed, ", ")
	w.Header().Set("Allow", list)
	fail(w, &rpc.Error{Code: rpc.BadMethod, Message: "this route takes " + list})
}

// untilStop returns a context for a request that has no end of its own.
func (s *Server) untilStop(r *http.Request) (context.Context, func()) {
	ctx, cancel := context.WithCancel(r.Context())
	forget := context.AfterFunc(s.stopping, cancel)
	return ctx, func() { forget(); cancel() }
}
