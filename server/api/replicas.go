package api

import (
	"context"
	"net/http"

	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/ring"
)

// Replicas is a ring's number of copies. *dht.Node is one.
type Replicas interface {
	Replication(ctx context.Context) (ring.Replication, error)
	SetReplicas(ctx context.Context, r int) error
}

// HandleReplicas adds the routes of "peer replicas".
func (s *Server) HandleReplicas(n Replicas) {
	s.Handle("GET /v1/replicas", answer(func(r *http.Request, _ done) (ring.Replication, error) {
		return n.Replication(r.Context())
	}))
	s.Handle("POST /v1/replicas", answer(func(r *http.Request, in rpc.Replicas) (done, error) {
		return done{}, n.SetReplicas(r.Context(), in.Replicas)
	}))
}
