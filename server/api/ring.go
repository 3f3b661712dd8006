package api

import (
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pubsub"
	"github.com/kringle/kringle/ring"
)

// Ring is a peer's view of its ring, and its hold on it. *dht.Node is one.
type Ring interface {
	pubsub.Bus
	Ready() bool
	Status(ctx context.Context) (ring.Status, error)
	StatusOf(ctx context.Context, id guid.ID) (ring.Status, error)
	RingStatus(ctx context.Context) (ring.Overview, error)
	Locate(ctx context.Context, key string) (ring.Location, error)
	Events(ctx context.Context) <-chan ring.Event
	RecentEvents() []ring.Event
	Invite(ctx context.Context, i ring.Invitation) (string, error)
	Revoke(ctx context.Context, ticket string) error
	EvictGuestsOf(ctx context.Context, ticket string) error
	Evict(ctx context.Context, id guid.ID) error
	Leave(ctx context.Context) error
	PlanRecovery(ctx context.Context) ([]ring.Outage, error)
	Recover(ctx context.Context, plan []ring.Outage) (revived []ring.Outage, err error)
	Damaged(ctx context.Context) iter.Seq2[kv.Entry, error]
	ExportWith(ctx context.Context, w io.Writer, o kv.ExportOptions) (kv.Totals, error)
	Stranded(ctx context.Context, discard bool) (bytes int64, err error)
}

// done is the answer to a request that has nothing more to say.
type done struct{}

// answer serves a route that takes JSON, or nothing, and gives JSON.
func answer[In, Out any](f func(r *http.Request, in In) (Out, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		var in In
		if err := options(r).err; err != nil {
			return err
		}
		if err := Decode(r, &in); err != nil {
			return err
		}
		out, err := f(r, in)
		Reply(w, out, err)
		return nil
	}
}

func (s *Server) ringRoutes() {
	s.HandlePublic("GET /healthz", answer(func(*http.Request, done) (done, error) { return done{}, nil }))
	s.HandlePublic("GET /readyz", answer(func(*http.Request, done) (done, error) {
		if !s.ring.Ready() {
			return done{}, fmt.Errorf("%w: the peer is not ready", kv.ErrUnavailable)
		}
		return done{}, nil
	}))
	s.Handle("GET /v1/status", answer(func(r *http.Request, _ done) (ring.Status, error) {
		return s.ring.Status(r.Context())
	}))
	s.Handle("GET /v1/ring", answer(func(r *http.Request, _ done) (ring.Overview, error) {
		return s.ring.RingStatus(r.Context())
	}))
	s.Handle("GET /v1/peers/{id}", answer(func(r *http.Request, _ done) (ring.Status, error) {
		id, err := s.peerNamed(r.Context(), r.PathValue("id"))
		if err != nil {
			return ring.Status{}, err
		}
		return s.ring.StatusOf(r.Context(), id)
	}))
	s.Handle("GET /v1/locate/{key...}", answer(func(r *http.Request, _ done) (ring.Location, error) {
		return s.ring.Locate(r.Context(), r.PathValue("key"))
	}))
	s.Handle("GET /v1/events", handler(s.events))
	s.Handle("POST /v1/invite", answer(func(r *http.Request, in rpc.Invite) (rpc.Ticket, error) {
		ticket, err := s.ring.Invite(r.Context(), ring.Invitation{Expires: time.Duration(in.Expires), Role: in.Role})
		return rpc.Ticket{Ticket: ticket}, err
	}))
	s.Handle("POST /v1/revoke", answer(func(r *http.Request, in rpc.Ticket) (done, error) {
		if in.Guests {
			return done{}, s.ring.EvictGuestsOf(r.Context(), in.Ticket)
		}
		return done{}, s.ring.Revoke(r.Context(), in.Ticket)
	}))
	s.Handle("POST /v1/evict", answer(func(r *http.Request, in rpc.Evict) (done, error) {
		id, err := s.peerNamed(r.Context(), in.ID)
		if err != nil {
			return done{}, err
		}
		if id.IsZero() {
			return done{}, rpc.Invalidf("id must name the peer to evict")
		}
		return done{}, s.ring.Evict(r.Context(), id)
	}))
	s.Handle("POST /v1/leave", answer(func(r *http.Request, _ done) (done, error) {
		return done{}, s.ring.Leave(r.Context())
	}))
	s.recoveryRoutes()
	s.multicastRoutes()
}

// peerNamed reads a GUID, or a member's name or the start of its GUID.
func (s *Server) peerNamed(ctx context.Context, text string) (guid.ID, error) {
	if id, err := guid.Parse(text); err == nil {
		return id, nil
	}
	o, err := s.ring.RingStatus(ctx)
	if err != nil {
		return guid.ID{}, err
	}
	id, err := o.Names.Find(text)
	if err != nil {
		return id, rpc.Invalidf("%w", err)
	}
	return id, nil
}

func (s *Server) events(w http.ResponseWriter, r *http.Request) error {
	q := options(r, "recent")
	recent := q.flag("recent")
	if q.err != nil {
		return q.err
	}
	return follow(s, w, r, func(ctx context.Context, l *lines) iter.Seq2[ring.Event, error] {
		return func(yield func(ring.Event, error) bool) {
			live := s.ring.Events(ctx)
			// Once the client has the headers, it misses nothing.
			l.alive()
			var shown time.Time
			if recent {
				for _, e := range s.ring.RecentEvents() {
					if shown = e.Time; !yield(e, nil) {
						return
					}
				}
			}
			for e := range live {
				if e.Time.After(shown) && !yield(e, nil) {
					return
				}
			}
		}
	})
}

// Profiles serves Go's profiles under /debug/pprof/, behind the token. It leaves
// out the command line, which may hold a ticket.
func (s *Server) Profiles() {
	s.Handle("GET /debug/pprof/", http.HandlerFunc(pprof.Index))
	s.Handle("GET /debug/pprof/profile", http.HandlerFunc(pprof.Profile))
	s.Handle("GET /debug/pprof/trace", http.HandlerFunc(pprof.Trace))
}
