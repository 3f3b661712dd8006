package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/cache/internal/rules"
	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/internal/p2p/quiet"
)

const idleTimeout = 2 * time.Minute

// door is what the proxy and mirrors have in common: a place where clients
// come in.
type door struct {
	*Cache
	// via is the door's own entry in Via. It is not the peer's, because one
	// mirror may lead to another.
	via []string
}

func (c *Cache) newDoor() door {
	return door{c, []string{fmt.Sprintf("1.1 kringle-%s-%d", c.ring.ID().Short(), c.doors.Add(1))}}
}

// exchange is one client's request, from its arrival to its line in the log.
type exchange struct {
	w     http.ResponseWriter
	r     *http.Request
	start time.Time
	// site and url are what it asks for, as far as that is known yet.
	site *site
	url  string
	// prefix is the mirror's path on this port. neighbours, if set, lists the
	// other mirrors that links may lead to, and turns their rewriting on.
	prefix     string
	neighbours func(*exchange) []link
	// note is for the log.
	note string
}

func (d *door) arrive(w http.ResponseWriter, r *http.Request, s *site) *exchange {
	return &exchange{w: w, r: r, start: time.Now(), site: s, url: r.RequestURI}
}

func (x *exchange) sendInterim(status int, header http.Header) {
	maps.Copy(x.w.Header(), header)
	x.w.WriteHeader(status)
	clear(x.w.Header())
}

// refusal is an error with the status that it is answered with.
type refusal struct {
	status int
	reason string
}

func (r refusal) Error() string { return r.reason }

// listen serves h on l until the cache is closed.
func (c *Cache) listen(l net.Listener, h http.Handler) {
	server := &http.Server{
		Handler: h, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: idleTimeout, MaxHeaderBytes: 64 << 10,
		ConnContext: withConn, ErrorLog: slog.NewLogLogger(c.log.Handler(), slog.LevelWarn),
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		l.Close()
		return
	}
	c.servers = append(c.servers, server)
	c.work.Go(func() {
		err := server.Serve(budgeted{l})
		if c.ctx.Err() == nil && !errors.Is(err, net.ErrClosed) {
			c.log.Error("the cache stopped serving", "address", l.Addr(), "error", err)
		}
	})
}

// budgeted turns clients away before they take the descriptors that the store needs.
type budgeted struct{ net.Listener }

const overBudget = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n\r\n" +
	"kringle: this peer has too many files open; try again, or raise its ulimit -n\n"

func (l budgeted) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if budget.Cache.Take() {
			return &clientConn{CountedConn: origin.Counted(quiet.Conn(conn))}, nil
		}
		_ = conn.SetDeadline(time.Now().Add(10 * time.Millisecond))
		_, _ = conn.Read(make([]byte, 4096)) // or the close would reset the answer away
		_ = conn.SetWriteDeadline(time.Now().Add(10 * time.Millisecond))
		_, _ = io.WriteString(conn, overBudget)
		conn.Close()
	}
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
	switch client := clientOf(r); {
	case client.IsLoopback():
		return origin.Machine, nil
	case len(d.allow) == 0 && client.IsPrivate(), slices.ContainsFunc(d.allow, func(p netip.Prefix) bool { return p.Contains(client) }):
		return origin.Site, nil
	default:
		return 0, refusal{http.StatusForbidden, client.String() + " may not use this cache; add its range to --allow"}
	}
}

func clientOf(r *http.Request) netip.Addr {
	remote, _ := netip.ParseAddrPort(r.RemoteAddr)
	return remote.Addr().Unmap().WithZone("")
}

// finish sends the answer or the error.
func (d *door) finish(x *exchange, req *request, a *answer, err error) {
	if err != nil {
		d.fail(x, err)
		return
	}
	d.respond(x, req, a)
}

func (d *door) fail(x *exchange, err error) {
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
	x.site.counters.errors.Add(1)
	d.requests.add(x.entry(status, "error", 0, err.Error()))
	x.w.Header()["Via"] = d.via
	x.w.Header().Set("Cache-Control", "no-store")
	http.Error(x.w, "kringle: "+err.Error(), status)
}

// take makes the request of a client who came in here.
func (d *door) take(x *exchange, t target, header http.Header, clearance origin.Scope) *request {
	x.site, x.url = t.site, t.url
	req := newRequest(t, header, clearance)
	req.via = d.via[0]
	return req
}
