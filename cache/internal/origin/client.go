// Package origin is the cache's way to origin servers. It decides which
// addresses may be dialled for whom, follows redirects for mirrors, and speaks
// the token exchange of container registries.
package origin

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/cache/internal/rules"
	"github.com/kringle/kringle/guid"
)

const (
	// MaxHeader bounds the headers of a response.
	MaxHeader    = 256 << 10
	maxRedirects = 10
	// redirectGuess is how long a temporary redirect is trusted if it does not say.
	redirectGuess = 5 * time.Minute
)

// Client fetches from origins.
type Client struct {
	dial Dial
	// Each clearance has its own connections, so that none is reused for an
	// asker who could not have opened it.
	transports [Machine + 1]*http.Transport
	// single reuses no connection. An origin may close an idle one just as a
	// request is sent, and only a read can then be sent again.
	single   [Machine + 1]*http.Transport
	tokens   tokens
	received atomic.Int64

	mu       sync.RWMutex
	mirrored []string
}

// NewClient returns a client that connects through dial. trust may be nil.
func NewClient(dial Dial, trust *tls.Config) *Client {
	c := &Client{dial: dial, tokens: newTokens()}
	for clearance := range Machine + 1 {
		c.transports[clearance] = &http.Transport{
			DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
				conn, err := c.Connect(ctx, address, clearance)
				if err != nil {
					return nil, err
				}
				return withScope(conn), nil
			},
			TLSClientConfig:        trust.Clone(),
			ForceAttemptHTTP2:      true,
			DisableCompression:     true,
			MaxIdleConns:           256,
			MaxIdleConnsPerHost:    64,
			IdleConnTimeout:        time.Minute,
			TLSHandshakeTimeout:    10 * time.Second,
			MaxResponseHeaderBytes: MaxHeader,
		}
		c.single[clearance] = c.transports[clearance].Clone()
		c.single[clearance].DisableKeepAlives = true
	}
	return c
}

// Close closes the idle connections.
func (c *Client) Close() {
	for _, t := range c.transports {
		t.CloseIdleConnections()
	}
}

// Received counts the bytes of bodies that came from origins.
func (c *Client) Received() int64 { return c.received.Load() }

// Lend lets other peers fetch below upstream even at a private address.
func (c *Client) Lend(upstream *url.URL) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mirrored = append(c.mirrored, strings.TrimSuffix(upstream.String(), "/")+"/")
}

func (c *Client) lends(u *url.URL) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, prefix := range c.mirrored {
		if strings.HasPrefix(u.String(), prefix) {
			return !Climbs(u)
		}
	}
	return false
}

// Climbs reports whether some server might read the path as leaving its folder.
func Climbs(u *url.URL) bool {
	if !strings.Contains(u.Path, "..") {
		return false
	}
	for segment := range strings.FieldsFuncSeq(u.Path, func(r rune) bool { return strings.ContainsRune(`/\;`, r) }) {
		if segment == ".." {
			return true
		}
	}
	return false
}

// Request is a request to an origin.
type Request struct {
	Method string
	URL    *url.URL
	Header http.Header
	Body   io.Reader
	Length int64
	// Clearance is the asker's.
	Clearance Scope
	// Follow asks for redirects to be followed.
	Follow bool
	// Image is set to have a registry's anonymous token fetched if needed.
	Image Image
	// Conditions are sent only to the URL that Source names: a validator says
	// nothing about another target of the same redirect.
	Conditions http.Header
	Source     guid.ID
}

// Response is the last response to a Request.
type Response struct {
	Status int
	Header http.Header
	Length int64
	Body   io.ReadCloser
	// Scope is the closest of all addresses that had a part in it.
	Scope Scope
	// Source names the URL that answered, without a redirect's query.
	Source guid.ID
	Redirects
}

// Redirects is what the redirects on the way said. It holds for their result too.
type Redirects struct {
	// Limit is how long they hold.
	Limit rules.Span
	// Vary lists the request headers that chose them.
	Vary []string
	// Private says that one was meant for a single user.
	Private bool
}

func (r *Redirects) add(resp *Response) {
	policy := rules.PolicyOf(resp.Status, resp.Header, rules.Circumstances{Mirror: true})
	if holds := redirectLimit(resp.Status, &policy); holds.Set && (!r.Limit.Set || holds.Duration < r.Limit.Duration) {
		r.Limit = holds
	}
	r.Vary, r.Private = append(r.Vary, policy.Vary...), r.Private || policy.Private || policy.NoStore
}

// Do sends the request. The caller closes the response's body.
func (c *Client) Do(ctx context.Context, r Request) (*Response, error) {
	var scope Scope
	var redirects Redirects
	for hops := 0; hops <= maxRedirects; hops++ {
		resp, err := c.authorized(ctx, r)
		if err != nil {
			return nil, err
		}
		scope = max(scope, resp.Scope)
		next := redirectTarget(r, resp)
		if next == nil {
			resp.Scope, resp.Redirects = scope, redirects
			return resp, nil
		}
		discard(resp.Body)
		if r.URL.Scheme == "https" && next.Scheme != "https" && r.Image.Digest == "" {
			return nil, fmt.Errorf("%s redirects from HTTPS to plain HTTP", r.URL.Host)
		}
		redirects.add(resp)
		if next.Scheme != r.URL.Scheme || next.Host != r.URL.Host {
			r.Header, r.Image.Repository = maps.Clone(r.Header), ""
			maps.DeleteFunc(r.Header, func(name string, _ []string) bool { return IsCredential(name) })
		}
		r.URL = next
	}
	return nil, fmt.Errorf("more than %d redirects", maxRedirects)
}

func redirectTarget(r Request, resp *Response) *url.URL {
	switch resp.Status {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther,
		http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		if location := resp.Header.Get("Location"); r.Follow && location != "" {
			next, _ := r.URL.Parse(location) // the client gets a Location that we cannot read
			return next
		}
	}
	return nil
}

// redirectLimit keeps "latest" from being pinned to an immutable version.
func redirectLimit(status int, policy *rules.Policy) rules.Span {
	switch {
	case policy.NoCache || policy.NoStore:
		return rules.Span{Set: true}
	case policy.Explicit:
		return rules.Span{Set: true, Duration: policy.Lifetime}
	}
	permanent := status == http.StatusMovedPermanently || status == http.StatusPermanentRedirect
	return rules.Span{Set: !permanent, Duration: redirectGuess}
}

// send makes one round trip.
func (c *Client) send(ctx context.Context, r Request) (*Response, error) {
	lent := c.lends(r.URL)
	if lent {
		r.Clearance = max(r.Clearance, Site)
	}
	var scope atomic.Uint32
	scope.Store(uint32(Machine))
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		conn := info.Conn
		if secured, ok := conn.(*tls.Conn); ok {
			conn = secured.NetConn()
		}
		scope.Store(uint32(conn.(*scopedConn).scope))
	}})
	req, err := http.NewRequestWithContext(ctx, r.Method, r.URL.String(), r.Body)
	if err != nil {
		return nil, err
	}
	req.ContentLength = r.Length
	req.Header["User-Agent"] = nil // or Go would send its own
	maps.Copy(req.Header, r.Header)
	source := guid.Of([]byte(r.URL.Host + r.URL.Path))
	if source == r.Source {
		maps.Copy(req.Header, r.Conditions)
	}
	transport := c.transports[r.Clearance]
	if r.Body != nil || r.Method != http.MethodGet && r.Method != http.MethodHead {
		transport = c.single[r.Clearance]
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode < http.StatusOK {
		resp.Body.Close()
		return nil, errors.New("the origin switched protocols unasked")
	}
	rules.DropHopByHop(resp.Header)
	if _, ok := rules.Date(resp.Header, "Date"); !ok {
		resp.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	}
	out := &Response{
		Status: resp.StatusCode, Header: resp.Header, Length: resp.ContentLength,
		Body: &countedBody{resp.Body, &c.received}, Scope: Scope(scope.Load()), Source: source,
	}
	if lent && out.Scope == Site {
		out.Scope = Public
	}
	return out, nil
}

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
