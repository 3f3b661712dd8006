package cache

import (
	"context"
	"io"
	"net"
	"net/http"

	"github.com/kringle/kringle/cache/internal/origin"
)

const maxTunnels = 4096

type proxy struct{ door }

// Proxy returns a forward proxy. It caches plain HTTP, and passes CONNECT through.
func (c *Cache) Proxy() http.Handler { return &proxy{c.newDoor()} }

// ServeProxy serves a Proxy on l, in the background, until Close.
func (c *Cache) ServeProxy(l net.Listener) { c.listen(l, c.Proxy()) }

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := p.arrive(w, r, p.proxied)
	switch clearance, err := p.admit(r); {
	case err != nil:
		p.fail(x, err)
	case r.Method == http.MethodConnect:
		p.tunnel(x, clearance)
	case r.URL.User != nil:
		p.fail(x, refusal{http.StatusBadRequest, "send a password in the Authorization header, not in the URL"})
	case !fetchable(r.URL):
		p.fail(x, refusal{http.StatusBadRequest, "this port is a proxy for http and https URLs: try curl --proxy http://" + r.Host + " URL"})
	default:
		p.serve(x, p.take(x, target{url: canonical(r.URL), site: p.proxied}, r.Header, clearance))
	}
}

func (p *proxy) tunnel(x *exchange, clearance origin.Scope) {
	w, r := x.w, x.r
	open := p.tunnels.Add(1)
	defer p.tunnels.Add(-1)
	if open > maxTunnels {
		p.fail(x, refusal{http.StatusServiceUnavailable, "this peer has too many tunnels open; try again"})
		return
	}
	server, err := p.origins.Connect(r.Context(), r.Host, clearance)
	if err != nil {
		p.fail(x, err)
		return
	}
	defer server.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		p.fail(x, err)
		return
	}
	defer client.Close()
	hangUp := func() { client.Close(); server.Close() }
	defer context.AfterFunc(p.ctx, hangUp)()
	x.site.counters.requests[bypassed].Add(1)
	p.requests.add(x.entry(http.StatusOK, "bypass", 0, "a tunnel hides what passes; add a mirror for this host"))
	if _, err := io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return
	}
	// A side that has finished sending may still be waiting for the answer.
	relay := func(to net.Conn, from io.Reader) int64 {
		n, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); !ok || err != nil || half.CloseWrite() != nil {
			hangUp()
		}
		return n
	}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		relay(server, io.MultiReader(io.LimitReader(buffered, int64(buffered.Reader.Buffered())), client))
	}()
	x.site.counters.served.Add(relay(client, server))
	<-sent
}
