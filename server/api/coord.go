package api

import (
	"context"
	"net/http"

	"github.com/kringle/kringle/coord/trial"
)

// HandleCoord adds the route that runs coordination algorithms, by means of run.
func (s *Server) HandleCoord(run func(context.Context, trial.Spec) (*trial.Report, error)) {
	s.Handle("POST /v1/coord/runs", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var spec trial.Spec
		if err := Decode(r, &spec); err != nil {
			fail(w, err)
			return
		}
		ctx, cancel := s.untilStop(r)
		defer cancel()
		// A stream, so that a client can tell a long run from a frozen peer.
		Stream(w, func(yield func(*trial.Report, error) bool) {
			report, err := run(ctx, spec)
			if err != nil && s.stopping.Err() != nil {
				err = errStopping
			}
			yield(report, err)
		})
	}))
}
