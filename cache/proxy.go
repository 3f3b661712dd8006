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
func (c *Cache) Proxy() http.Handler { return &proxy{c.newDoor("")} }

// ServeProxy serves a Proxy on l, in the background, until Close.
func (c *Cache) ServeProxy(l net.Listener) { c.listen(l, c.Proxy()) }

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch clearance, ok := p.admit(w, r); {
	case !ok:
	case r.Method == http.MethodConnect:
		p.tunnel(w, r, clearance)
	case r.URL.User != nil:
		p.refuse(w, http.StatusBadRequest, "send a password in the Authorization header, not in the URL")
	case !fetchable(r.URL):
		p.refuse(w, http.StatusBadRequest, "this port is a proxy for http and https URLs: try curl --proxy http://"+r.Host+" URL")
	default:
		p.serve(w, r, p.take(canonical(r.URL), r.Header, clearance))
	}
}

func (p *proxy) tunnel(w http.ResponseWriter, r *http.Request, clearance origin.Scope) {
	defer p.tunnels.Add(-1)
	if p.tunnels.Add(1) > maxTunnels {
		p.refuse(w, http.StatusServiceUnavailable, "this peer has too many tunnels open; try again")
		return
	}
	server, err := p.origins.Connect(r.Context(), r.Host, clearance)
	if err != nil {
		p.fail(w, err)
		return
	}
	defer server.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		p.fail(w, err)
		return
	}
	defer client.Close()
	hangUp := func() { client.Close(); server.Close() }
	defer context.AfterFunc(p.ctx, hangUp)()
	p.counters.requests[bypassed].Add(1)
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
	p.counters.served.Add(relay(client, server))
	<-sent
}
