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
	"strings"
	"time"

	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/cache/internal/rules"
)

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

// listen serves h on l until the cache is closed.
func (c *Cache) listen(l net.Listener, h http.Handler) {
	server := &http.Server{
		Handler: h, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(c.log.Handler(), slog.LevelWarn),
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		l.Close()
		return
	}
	c.servers = append(c.servers, server)
	c.work.Go(func() {
		if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			c.log.Error("the cache stopped serving", "address", l.Addr(), "error", err)
		}
	})
}

// admit returns a client's clearance, or turns the client away. Only loopback
// counts as this machine: a connection from one of our other addresses may be
// our own proxy, at work for someone else.
func (d *door) admit(w http.ResponseWriter, r *http.Request) (clearance origin.Scope, ok bool) {
	for hop := range rules.Members(r.Header["Via"]) {
		if hop == d.via[0] {
			d.refuse(w, http.StatusLoopDetected, "the request came back to this cache; point the mirror or proxy setting at the origin")
			return 0, false
		}
	}
	remote, _ := netip.ParseAddrPort(r.RemoteAddr)
	switch client := remote.Addr().Unmap().WithZone(""); {
	case client.IsLoopback():
		return origin.Machine, true
	case d.allow == nil && client.IsPrivate(), slices.ContainsFunc(d.allow, func(p netip.Prefix) bool { return p.Contains(client) }):
		return origin.Site, true
	default:
		d.refuse(w, http.StatusForbidden, client.String()+" may not use this cache; add its range to --allow")
		return 0, false
	}
}

func (d *door) refuse(w http.ResponseWriter, status int, reason string) {
	d.counters.errors.Add(1)
	w.Header()["Via"] = d.via
	w.Header().Set("Cache-Control", "no-store")
	http.Error(w, "kringle: "+strings.ToValidUTF8(reason, "?"), status)
}

func (d *door) fail(w http.ResponseWriter, err error) {
	status := http.StatusBadGateway
	switch {
	case errors.Is(err, origin.ErrOutOfScope):
		status = http.StatusForbidden
	case errors.Is(err, errBusy), errors.Is(err, errClosed), errors.Is(err, context.Canceled):
		status = http.StatusServiceUnavailable
	case errors.Is(err, errNotCached), errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		status = http.StatusGatewayTimeout
	}
	d.log.Debug("a cache request failed", "error", err)
	d.refuse(w, status, err.Error())
}

// take makes the request of a client who came in here.
func (d *door) take(address string, header http.Header, clearance origin.Scope) *request {
	req := newRequest(address, d.upstream != "", header, clearance)
	req.via = d.via[0]
	return req
}
