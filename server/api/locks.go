package api

import (
	"context"
	"iter"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/kringle/kringle/internal/feed"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

func (s *Server) lockRoutes() {
	s.handleForApps("POST "+rpc.LocksPath+"/{name...}", handler(s.lockStep))
	s.handleForApps("GET "+rpc.LocksPath+"/{name...}", handler(s.readLock))
	s.handleForApps("GET "+rpc.LocksPath, handler(s.listLocks))

	const lease = " " + rpc.LeasesPath + "/{name...}"
	s.handleForApps("PUT"+lease, handler(s.grantLease))
	s.handleForApps("POST"+lease, s.changeLease(kv.Leaser.RenewLease))
	s.handleForApps("DELETE"+lease, s.changeLease(kv.Leaser.RevokeLease))
	s.handleForApps("GET"+lease, handler(s.readLease))
	s.handleForApps("GET "+rpc.LeasesPath, handler(s.listLeases))
}

func (s *Server) lockStep(w http.ResponseWriter, r *http.Request) error {
	var l rpc.Lease
	if err := Decode(r, &l); err != nil {
		return err
	}
	step := slices.Index(rpc.LeaseSteps, strings.ToLower(strings.TrimSpace(l.Step)))
	if step < 0 {
		return rpc.Invalidf("step is one of %q", rpc.LeaseSteps)
	}
	token, err := s.storeOf(r).Lease(r.Context(), kv.LeaseOp{
		Step: kv.LeaseStep(step), Name: r.PathValue("name"), Holder: l.Holder,
		TTL: time.Duration(l.TTL), Note: l.Note, Wait: time.Duration(l.Wait),
	})
	Reply(w, rpc.Fence{Token: token}, err)
	return nil
}

func (s *Server) readLock(w http.ResponseWriter, r *http.Request) error {
	q := options(r, "watch")
	locks, name, watch := s.storeOf(r).Locks(), r.PathValue("name"), q.flag("watch")
	if q.err != nil {
		return q.err
	}
	if watch {
		return follow(s, w, r, func(ctx context.Context, _ *lines) iter.Seq2[rpc.LockState, error] {
			return feed.Convert(locks.WatchLock(ctx, name), rpc.LockStateOf)
		})
	}
	state, err := locks.ReadLock(r.Context(), name)
	Reply(w, rpc.LockStateOf(state), err)
	return nil
}

func (s *Server) listLocks(w http.ResponseWriter, r *http.Request) error {
	q := options(r, "prefix")
	if q.err == nil {
		stream(newLines(w), feed.Convert(s.storeOf(r).Locks().ListLocks(r.Context(), q.Get("prefix")), rpc.LockStateOf), false)
	}
	return q.err
}

func (s *Server) grantLease(w http.ResponseWriter, r *http.Request) error {
	q := options(r, "ttl")
	q.refuseBody(r)
	length := kv.DefaultLease
	if q.Has("ttl") {
		length = q.duration("ttl")
	}
	if q.err == nil {
		Reply(w, done{}, s.storeOf(r).Leases().GrantLease(r.Context(), r.PathValue("name"), length))
	}
	return q.err
}

func (s *Server) changeLease(change func(kv.Leaser, context.Context, string) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		q := options(r)
		q.refuseBody(r)
		if q.err == nil {
			Reply(w, done{}, change(s.storeOf(r).Leases(), r.Context(), r.PathValue("name")))
		}
		return q.err
	}
}

func (s *Server) readLease(w http.ResponseWriter, r *http.Request) error {
	q := options(r, "keys")
	leases, name, keys := s.storeOf(r).Leases(), r.PathValue("name"), q.flag("keys")
	if q.err != nil {
		return q.err
	}
	if keys {
		stream(newLines(w), feed.Convert(leases.LeaseKeys(r.Context(), name), rpc.RecordOfKey), false)
		return nil
	}
	state, err := leases.ReadLease(r.Context(), name)
	Reply(w, rpc.LeaseStateOf(state), err)
	return nil
}

func (s *Server) listLeases(w http.ResponseWriter, r *http.Request) error {
	q := options(r, "prefix")
	if q.err == nil {
		stream(newLines(w), feed.Convert(s.storeOf(r).Leases().ListLeases(r.Context(), q.Get("prefix")), rpc.LeaseStateOf), false)
	}
	return q.err
}
