package api

import (
	"context"
	"net/http"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/ring"
)

// Network is a peer's links to its ring. *dht.Node is one.
type Network interface {
	Doctor(ctx context.Context) (ring.Checkup, error)
	Meet(ctx context.Context, address string) (guid.ID, error)
}

// HandleNetwork adds the routes of "peer doctor" and "peer meet".
func (s *Server) HandleNetwork(n Network) {
	s.Handle("GET /v1/doctor", answer(func(r *http.Request, _ done) (ring.Checkup, error) {
		return n.Doctor(r.Context())
	}))
	s.Handle("POST /v1/meet", answer(func(r *http.Request, in rpc.Meet) (rpc.Met, error) {
		id, err := n.Meet(r.Context(), in.Address)
		return rpc.Met{ID: id}, err
	}))
}
