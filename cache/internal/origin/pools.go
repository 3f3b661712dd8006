package origin

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/kringle/kringle/internal/budget"
)

// path is how a request reaches its origin.
type path struct {
	viaParent bool
	// scope is the asker's clearance on a direct path, else the origin's own scope.
	scope Scope
}

// pools are the connections for one set of trusted roots. Each clearance has its
// own, so that none is reused for an asker who could not have opened it.
type pools struct {
	direct [Machine + 1]pool
	parent pool
}

// pool has a transport that reuses no connection. An origin may close an idle
// one just as a request is sent, and only a read can then be sent again.
type pool struct{ reads, writes *http.Transport }

func (c *Client) newPools(trust *tls.Config) *pools {
	p := &pools{}
	for clearance := range Machine + 1 {
		p.direct[clearance] = newPool(c.newTransport(trust, clearance))
	}
	if c.parent != nil {
		// The operator named the parent, so it may be anywhere.
		t := c.newTransport(trust, Machine)
		t.Proxy = http.ProxyURL(c.parent.url)
		t.OnProxyConnectResponse = func(_ context.Context, _ *url.URL, _ *http.Request, resp *http.Response) error {
			return parentRefused(resp.StatusCode)
		}
		p.parent = newPool(t)
	}
	return p
}

func newPool(reads *http.Transport) pool {
	writes := reads.Clone()
	writes.DisableKeepAlives = true
	return pool{reads, writes}
}

func (c *Client) newTransport(trust *tls.Config, clearance Scope) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			conn, err := c.connect(ctx, address, clearance)
			if err != nil {
				return nil, err
			}
			return conn, nil
		},
		TLSClientConfig:        trust.Clone(),
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		MaxIdleConns:           min(256, budget.Limit()/32+1),
		MaxIdleConnsPerHost:    64,
		IdleConnTimeout:        time.Minute,
		TLSHandshakeTimeout:    10 * time.Second,
		MaxResponseHeaderBytes: MaxHeader,
		// Or a connection that died with the line would take every later request.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 5 * time.Second},
	}
}

func (p *pools) transport(by path, reads bool) *http.Transport {
	chosen := p.direct[by.scope]
	if by.viaParent {
		chosen = p.parent
	}
	if reads {
		return chosen.reads
	}
	return chosen.writes
}

func (p *pools) closeIdle() {
	for _, each := range append(p.direct[:], p.parent) {
		if each.reads != nil {
			each.reads.CloseIdleConnections()
		}
	}
}
