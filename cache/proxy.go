package cache

import (
	"context"
	"io"
	"net"
	"net/http"
)

const maxTunnels = 4096

type proxy struct{ door }

// Proxy returns a forward proxy. It caches plain HTTP, and passes CONNECT through.
func (c *Cache) Proxy() http.Handler { return &proxy{c.newDoor("")} }

// ServeProxy serves a Proxy on l, in the background, until Close.
func (c *Cache) ServeProxy(l net.Listener) {
	p := &proxy{c.newDoor("")}
	p.listen(l, p)
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodConnect {
		p.tunnel(w, r)
	} else if req, err := p.read(r); err != nil {
		p.fail(w, err)
	} else {
		p.serve(w, r, req)
	}
}

func (p *proxy) read(r *http.Request) (*request, error) {
	switch clearance, err := p.admit(r); {
	case err != nil:
		return nil, err
	case r.URL.User != nil:
		return nil, refusal{http.StatusBadRequest, "send a password in the Authorization header, not in the URL"}
	case !fetchable(r.URL):
		return nil, refusal{http.StatusBadRequest, "this port is a proxy for http and https URLs: try curl --proxy http://" + r.Host + " URL"}
	default:
		return p.take(canonical(r.URL), r.Header, clearance), nil
	}
}

func (p *proxy) tunnel(w http.ResponseWriter, r *http.Request) {
	clearance, err := p.admit(r)
	defer p.tunnels.Add(-1)
	if p.tunnels.Add(1) > maxTunnels {
		err = refusal{http.StatusServiceUnavailable, "this peer has too many tunnels open; try again"}
	}
	if err != nil {
		p.fail(w, err)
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
