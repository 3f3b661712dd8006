package cache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/cache/internal/rules"
)

const idleTimeout = 2 * time.Minute

// door is what the proxy and a mirror have in common: a place where clients
// come in.
type door struct {
	*Cache
	// via is the door's own entry in Via. It is not the peer's, because one
	// mirror may lead to another.
	via []string
	// upstream is a mirror's URL without a final slash, or empty for the proxy.
	upstream string
}

func (c *Cache) newDoor(upstream string) door {
	return door{c, []string{fmt.Sprintf("1.1 kringle-%s-%d", c.ring.ID().Short(), c.doors.Add(1))}, upstream}
}

// refusal is an error with the status that it is answered with.
type refusal struct {
	status int
	reason string
}

func (r refusal) Error() string { return r.reason }

// listen serves h on l until the cache is closed.
func (d *door) listen(l net.Listener, h http.Handler) {
	server := &http.Server{
		Handler: h, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: idleTimeout, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(d.log.Handler(), slog.LevelWarn),
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		l.Close()
		return
	}
	d.servers = append(d.servers, server)
	d.work.Go(func() {
		if err := server.Serve(l); d.ctx.Err() == nil && !errors.Is(err, net.ErrClosed) {
			d.log.Error("the cache stopped serving", "address", l.Addr(), "error", err)
		}
	})
}

// admit returns a client's clearance, or turns the client away. Only loopback
// counts as this machine: a connection from one of our other addresses may be
// our own proxy, at work for someone else.
func (d *door) admit(r *http.Request) (clearance origin.Scope, err error) {
	for hop := range rules.Members(r.Header["Via"]) {
		if hop == d.via[0] {
			return 0, refusal{http.StatusLoopDetected, "the request came back to this cache; point the mirror or proxy setting at the origin"}
		}
	}
	remote, _ := netip.ParseAddrPort(r.RemoteAddr)
	switch client := remote.Addr().Unmap().WithZone(""); {
	case client.IsLoopback():
		return origin.Machine, nil
	case len(d.allow) == 0 && client.IsPrivate(), slices.ContainsFunc(d.allow, func(p netip.Prefix) bool { return p.Contains(client) }):
		return origin.Site, nil
	default:
		return 0, refusal{http.StatusForbidden, client.String() + " may not use this cache; add its range to --allow"}
	}
}

func (d *door) fail(w http.ResponseWriter, err error) {
	status := http.StatusBadGateway
	switch refused, ok := errors.AsType[refusal](err); {
	case ok:
		status = refused.status
	case errors.Is(err, origin.ErrOutOfScope):
		status = http.StatusForbidden
	case errors.Is(err, errBusy), errors.Is(err, errClosed), errors.Is(err, context.Canceled):
		status = http.StatusServiceUnavailable
	case errors.Is(err, errNotCached), errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		status = http.StatusGatewayTimeout
	}
	d.log.Debug("a cache request failed", "error", err)
	d.counters.errors.Add(1)
	w.Header()["Via"] = d.via
	w.Header().Set("Cache-Control", "no-store")
	http.Error(w, "kringle: "+err.Error(), status)
}

// take makes the request of a client who came in here.
func (d *door) take(address string, header http.Header, clearance origin.Scope) *request {
	req := newRequest(address, d.upstream != "", header, clearance)
	req.via = d.via[0]
	return req
}
