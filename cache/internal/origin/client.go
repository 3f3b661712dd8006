// Package origin is the cache's way to origin servers. It decides which
// addresses may be dialled for whom, follows redirects for mirrors, speaks the
// token exchange of container registries, and remembers which origins are silent.
package origin

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/cache/internal/rules"
	"github.com/kringle/kringle/guid"
)

// MaxHeader bounds the headers of a response.
const MaxHeader = 256 << 10

// Options set up a Client. TLS and Parent may be nil.
type Options struct {
	Dial   Dial
	TLS    *tls.Config
	Parent *Parent
	// Patience is how long an origin may answer nothing before it counts as down.
	Patience time.Duration
	// Announce is told of an origin that has proved silent, for other peers to Doubt.
	Announce func(ctx context.Context, host string)
	Logger   *slog.Logger
}

// Client fetches from origins.
type Client struct {
	dial     Dial
	trust    *tls.Config
	parent   *Parent
	pools    *pools
	tokens   tokens
	health   *health
	received atomic.Int64

	mu       sync.RWMutex
	mirrored []string
}

// NewClient returns a client, which the caller closes.
func NewClient(o Options) *Client {
	c := &Client{dial: o.Dial, trust: o.TLS, parent: o.Parent, tokens: newTokens()}
	c.pools = c.newPools(o.TLS)
	c.health = newHealth(o, c.probe)
	return c
}

// Close ends the probes, and closes the idle connections.
func (c *Client) Close() {
	c.health.close()
	c.pools.closeIdle()
}

// Doubt makes the next request to an origin wait only briefly for a sign of life.
func (c *Client) Doubt(host string) { c.health.doubts.Add(host, time.Now()) }

// Received counts the bytes of bodies that came from origins.
func (c *Client) Received() int64 { return c.received.Load() }

// Request is a request to an origin.
type Request struct {
	Method string
	URL    *url.URL
	Header http.Header
	Body   io.Reader
	Length int64
	// Clearance is the asker's, and Access that of the mirror, if it has one.
	Clearance Scope
	Access    *Access
	// Follow asks for redirects to be followed. Fixed says that the content is
	// the same wherever they lead.
	Follow, Fixed bool
	// Image is set to have a registry's token fetched if needed.
	Image Image
	// Held is the copy that the asker has, if any.
	Held Held
	// Spare says that the asker has a copy to serve instead.
	Spare bool
	// Doubted says that another peer has found the origin silent.
	Doubted bool
	// Interim gets each 1xx response, and must not block.
	Interim func(status int, header http.Header)
}

// Held describes a copy. It counts only at the URL that Source names: a validator
// says nothing about another target of the same redirect.
type Held struct {
	Source     guid.ID
	Conditions http.Header
	// Fresh says that a redirect to Source need not be followed.
	Fresh bool
}

func (r *Request) reads() bool {
	return r.Body == nil && (r.Method == http.MethodGet || r.Method == http.MethodHead)
}

// Response is the last response to a Request.
type Response struct {
	Status int
	Header http.Header
	Length int64
	Body   io.ReadCloser
	// Scope is the closest of all addresses that had a part in it.
	Scope Scope
	// Source names the URL that answered.
	Source guid.ID
	// Unasked marks a 304 of our own: the redirects led to the fresh copy.
	Unasked bool
	rules.Redirects
	// Vary lists the request headers that chose the redirects, and Cookies are
	// those that they set.
	Vary, Cookies []string
}

// Failed reports whether a status means that the origin is in trouble.
func Failed(status int) bool {
	return status >= http.StatusInternalServerError && status != http.StatusNotImplemented ||
		status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

// send makes one round trip, unless the origin is known to be silent.
func (c *Client) send(ctx context.Context, r Request) (*Response, error) {
	if !r.reads() {
		return c.roundTrip(ctx, r) // a write may take as long as it likes
	}
	return c.health.watch(ctx, r, c.roundTrip)
}

// probe asks for the top of what r may reach at its origin. Any answer will do.
func (c *Client) probe(ctx context.Context, r Request) error {
	top := &url.URL{Scheme: r.URL.Scheme, Host: r.URL.Host, Path: "/"}
	if c.lends(&r) {
		r.Clearance = max(r.Clearance, Site)
	}
	resp, err := c.roundTrip(ctx, Request{
		Method: http.MethodHead, URL: top, Clearance: r.Clearance, Access: r.Access, Header: http.Header{"User-Agent": {"kringle"}},
	})
	if err == nil {
		resp.Body.Close()
	}
	return err
}

func (c *Client) roundTrip(ctx context.Context, r Request) (*Response, error) {
	lent := c.lends(&r)
	if lent {
		r.Clearance = max(r.Clearance, Site)
	}
	path, err := c.pathTo(ctx, r.URL, r.Clearance)
	if err != nil {
		return nil, err
	}
	var scope atomic.Uint32
	scope.Store(uint32(Machine))
	req, err := http.NewRequestWithContext(traced(ctx, &scope, r.Interim), r.Method, r.URL.String(), r.Body)
	if err != nil {
		return nil, errors.New("the URL is malformed") // err would quote its secrets
	}
	req.ContentLength = r.Length
	req.Header["User-Agent"] = nil // or Go would send its own
	maps.Copy(req.Header, r.Header)
	source := sourceOf(r.URL)
	if source == r.Held.Source {
		maps.Copy(req.Header, r.Held.Conditions)
	}
	resp, err := c.poolsFor(r.Access).transport(path, r.reads()).RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if err := refusalIn(resp, path); err != nil {
		resp.Body.Close()
		return nil, err
	}
	rules.DropHopByHop(resp.Header)
	if _, ok := rules.Date(resp.Header, "Date"); !ok {
		resp.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	}
	out := &Response{
		Status: resp.StatusCode, Header: resp.Header, Length: resp.ContentLength,
		Body: &countedBody{resp.Body, &c.received}, Scope: Scope(scope.Load()), Source: source,
	}
	if path.viaParent {
		out.Scope = path.scope
	}
	if lent && out.Scope == Site {
		out.Scope = Public
	}
	return out, nil
}

func refusalIn(resp *http.Response, path path) error {
	switch {
	case resp.StatusCode < http.StatusOK:
		return errors.New("the origin switched protocols unasked")
	case resp.StatusCode == http.StatusProxyAuthRequired && path.viaParent:
		return parentRefused(resp.StatusCode)
	}
	return nil
}

// traced notes the scope of the connection that a request gets.
func traced(ctx context.Context, scope *atomic.Uint32, interim func(int, http.Header)) context.Context {
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		conn := info.Conn
		if secured, ok := conn.(*tls.Conn); ok {
			conn = secured.NetConn()
		}
		if scoped, ok := conn.(*scopedConn); ok {
			scope.Store(uint32(scoped.scope))
		}
	}}
	if interim == nil {
		return httptrace.WithClientTrace(ctx, trace)
	}
	seen := 0
	trace.Got1xxResponse = func(status int, header textproto.MIMEHeader) error {
		seen++
		if seen > MaxInterim {
			return fmt.Errorf("more than %d interim responses", MaxInterim)
		}
		if status != http.StatusContinue { // our own server sends that one
			rules.DropHopByHop(http.Header(header))
			interim(status, http.Header(header))
		}
		return nil
	}
	return httptrace.WithClientTrace(ctx, trace)
}

// MaxInterim bounds the 1xx responses to one request.
const MaxInterim = 64

// discard reads a short body to its end, so that its connection is kept.
func discard(body io.ReadCloser) {
	_, _ = io.CopyN(io.Discard, body, 16<<10)
	body.Close()
}

type countedBody struct {
	io.ReadCloser
	total *atomic.Int64
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.total.Add(int64(n))
	return n, err
}

// Born returns when the response's age was zero, by the wall clock.
func (r *Response) Born(asked time.Time) time.Time {
	now := time.Now()
	return now.Add(-rules.InitialAge(r.Header, asked, now)).Round(0)
}
