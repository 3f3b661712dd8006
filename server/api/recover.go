package api

import (
	"net/http"

	"github.com/kringle/kringle/internal/feed"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/ring"
)

func (s *Server) recoveryRoutes() {
	s.Handle("GET /v1/recover", answer(func(r *http.Request, _ done) (rpc.Recovery, error) {
		plan, err := s.ring.PlanRecovery(r.Context())
		return rpc.Recovery{Arcs: append([]ring.Outage{}, plan...)}, err
	}))
	s.Handle("POST /v1/recover", answer(func(r *http.Request, plan rpc.Recovery) (rpc.Recovery, error) {
		revived, err := s.ring.Recover(r.Context(), plan.Arcs)
		return rpc.Recovery{Arcs: append([]ring.Outage{}, revived...)}, err
	}))
	s.Handle("GET /v1/damaged", handler(s.damaged))
	s.Handle("GET /v1/stranded", handler(s.stranded))
	s.Handle("DELETE /v1/stranded", handler(s.stranded))
}

func (s *Server) damaged(w http.ResponseWriter, r *http.Request) error {
	if err := options(r).err; err != nil {
		return err
	}
	Stream(w, feed.Convert(s.ring.Damaged(r.Context()), rpc.RecordOf))
	return nil
}

// stranded answers with a stream, so that a client can tell a long search from a frozen peer.
func (s *Server) stranded(w http.ResponseWriter, r *http.Request) error {
	if err := options(r).err; err != nil {
		return err
	}
	Stream(w, func(yield func(rpc.Stranded, error) bool) {
		bytes, err := s.ring.Stranded(r.Context(), r.Method == http.MethodDelete)
		yield(rpc.Stranded{Bytes: bytes}, err)
	})
	return nil
}
