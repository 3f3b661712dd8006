package api

import (
	"context"
	"crypto/subtle"
	"fmt"
	"net/http"
	"strings"

	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/internal/tokens"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pubsub"
)

// audience is who may use a route. Each includes those before it.
type audience uint8

const (
	// owner has the peer's own token. It is the default.
	owner audience = iota
	// applications have named tokens. Their routes reach the ring only by storeOf and busOf.
	applications
	everyone
)

var (
	errWrongToken = &rpc.Error{Code: rpc.Unauthorized, Message: `the token is missing, wrong, revoked or expired; ` +
		`use the file "token" in the peer's folder or, on a member, one from "peer token create"`}
	errOwnerOnly = fmt.Errorf(`%w: an application's token reaches only keys, locks and channels; this needs the file "token" in the peer's folder`, kv.ErrDenied)
	errNoTokens  = fmt.Errorf("%w: only members keep applications' tokens; ask a member", kv.ErrDenied)
)

type grantKey struct{}

// handleForApps serves a pattern to applications too.
func (s *Server) handleForApps(pattern string, h http.Handler) {
	s.mux.Handle(pattern, h)
	s.audiences[pattern] = applications
}

// secretOf returns the token that a request shows. The user of Basic authentication may be any.
func secretOf(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok {
		return strings.TrimSpace(password)
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// identify returns who makes a request, and the grant of an application.
func (s *Server) identify(r *http.Request) (audience, *tokens.Grant) {
	secret := secretOf(r)
	if subtle.ConstantTimeCompare([]byte(secret), s.token) == 1 {
		return owner, nil
	}
	if grant := s.tokens.Grant(r.Context(), secret); grant != nil {
		return applications, grant
	}
	return everyone, nil
}

func withGrant(r *http.Request, grant *tokens.Grant) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), grantKey{}, grant))
}

// storeOf returns the keys as the request's token sees them.
func (s *Server) storeOf(r *http.Request) kv.Database {
	if grant, ok := r.Context().Value(grantKey{}).(*tokens.Grant); ok {
		return grant
	}
	return s.store
}

// busOf is storeOf for channels.
func (s *Server) busOf(r *http.Request) pubsub.Bus {
	if grant, ok := r.Context().Value(grantKey{}).(*tokens.Grant); ok {
		return grant
	}
	return s.ring
}

func (s *Server) tokenRoutes() {
	handle := func(pattern string, h handler) {
		if s.tokens == nil {
			h = func(http.ResponseWriter, *http.Request) error { return errNoTokens }
		}
		s.Handle(pattern, h)
	}
	handle("POST /v1/tokens", answer(func(r *http.Request, t rpc.Token) (rpc.Secret, error) {
		secret, err := s.tokens.Create(r.Context(), t.Token())
		return rpc.Secret{Token: secret}, err
	}))
	handle("DELETE /v1/tokens/{name}", answer(func(r *http.Request, _ done) (done, error) {
		return done{}, s.tokens.Revoke(r.Context(), r.PathValue("name"))
	}))
	handle("GET /v1/tokens", answer(func(r *http.Request, _ done) (rpc.Tokens, error) {
		list, err := s.tokens.List(r.Context())
		reply := rpc.Tokens{Tokens: []rpc.Token{}}
		for _, t := range list {
			reply.Tokens = append(reply.Tokens, rpc.TokenOf(t))
		}
		if authority := s.tokens.Authority(); authority != nil {
			reply.Authority = string(authority.PEM())
		}
		return reply, err
	}))
}
