// Package client talks to a running peer. Calls on single keys share one
// connection, with many in flight at once; large values and streams get
// connections of their own. A lost connection is made again by the next call.
//
// Errors wrap those of package kv. A write that may have reached the peer, but
// was not answered, fails with kv.ErrUnknown. After any other error it is not
// done, and is safe to repeat.
package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/internal/access"
	"github.com/kringle/kringle/kv"
)

// ErrNoPeer says that no peer could be reached. It comes with kv.ErrUnavailable.
var ErrNoPeer = errors.New("no peer is running")

var errClosed = fmt.Errorf("%w: the client is closed", kv.ErrUnavailable)

const (
	// A peer answers each operation within 10 s, and a quiet stream sends a space
	// every 5 s. One that says nothing for this long is frozen or cut off.
	defaultPatience = 15 * time.Second
	// Idle connections are closed from this end, well before the peer would, so
	// that no write crosses the peer's closing.
	idleFactor = 4
)

// Client is a way to one peer at a time. It is safe for concurrent use.
type Client struct {
	kv.Basics
	find func() (target, error)
	// failover is nil with one endpoint.
	failover *failover
	patience time.Duration
	http     *http.Transport
	streams  *streams
	// life ends at Close.
	life context.Context
	end  context.CancelCauseFunc

	largeCalls atomic.Int64
	largeTurn  chan struct{}

	mu      sync.Mutex
	session *session
}

var _ kv.Database = (*Client)(nil)

// target is where a peer is, and the token for it.
type target struct {
	url   *url.URL
	token string
	// absent says where nobody answered, and what to do about it.
	absent string
	// inFolder tells that address and token are known to belong together.
	inFolder bool
	// provable tells that the peer is on loopback, where a proof can take the place of TLS.
	provable bool
}

// Open returns a client of the peer whose folder is dir. It finds the peer
// anew for each connection, so it follows restarts, and may be opened first.
func Open(dir string) (*Client, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	return newClient(func() (t target, err error) {
		t.absent = fmt.Sprintf(`in %s; start one with "peer up", or name its folder with --data`, dir)
		t.inFolder = true
		address, err := os.ReadFile(filepath.Join(dir, access.URLFile))
		if err == nil {
			t.token, err = access.ReadToken(dir)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return t, t.noPeer()
		case errors.Is(err, fs.ErrPermission):
			return t, fmt.Errorf("%w: %w; run as the peer's user", kv.ErrDenied, err)
		case err == nil:
			// A crashed peer leaves its address behind, and any program may take the
			// port. That one must never see the token, so even on loopback it is verified.
			host, plain := strings.CutPrefix(string(address), "http://")
			t.url, err = parseEndpoint(host)
			t.provable = err == nil && plain && access.Loopback(t.url.Host)
		}
		return t, err
	}), nil
}

// New returns a client of the peer whose API is at endpoint, which is HOST:PORT.
// The connection is TLS, verified by the token alone. "http://HOST:PORT" does
// without TLS, and is allowed only on loopback.
//
// endpoint may list several peers, with commas between. The client then uses the first
// that is ready, probes it until Close, and moves to another when it stops answering.
func New(endpoint, token string) (*Client, error) {
	token, err := access.CleanToken(token)
	if err == nil && access.IsAppToken(token) {
		_, err = access.ParseAppToken(token)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", kv.ErrInvalid, err)
	}
	var targets []target
	for text := range strings.SplitSeq(strings.Trim(endpoint, ", \t\r\n"), ",") {
		u, err := parseEndpoint(text)
		if err != nil {
			return nil, err
		}
		targets = append(targets, target{url: u, token: token, absent: fmt.Sprintf("at %s; check that it is up, and that its --api is that address", u.Host)})
	}
	c := newClient(func() (target, error) { return targets[0], nil })
	if len(targets) > 1 {
		for i := range targets {
			targets[i].absent = fmt.Sprintf("at %s, and no other endpoint is ready; check that they are up, and that their --api are these addresses", targets[i].url.Host)
		}
		c.failover = newFailover(c, targets)
		c.find = c.failover.find
	}
	return c, nil
}

func parseEndpoint(text string) (*url.URL, error) {
	text = strings.Trim(text, " \t\r\n\"'")
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.Port() == "":
		return nil, fmt.Errorf("%w: an endpoint is HOST:PORT, such as 192.0.2.7:7421", kv.ErrInvalid)
	case u.Scheme == "http" && !access.Loopback(u.Host):
		return nil, fmt.Errorf("%w: http:// would show the token to the network; use %s", kv.ErrInvalid, u.Host)
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host}, nil
}

func (t target) noPeer() error {
	return fmt.Errorf("%w: %w %s", kv.ErrUnavailable, ErrNoPeer, t.absent)
}

type targetKey struct{}

func newClient(find func() (target, error)) *Client {
	c := &Client{find: find, patience: defaultPatience, largeTurn: make(chan struct{}, maxLarge)}
	c.Basics = kv.NewBasics(c)
	c.life, c.end = context.WithCancelCause(context.Background())
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return c.dial(ctx, ctx.Value(targetKey{}).(target))
	}
	c.http = &http.Transport{
		DialContext: dial, DialTLSContext: dial, DisableCompression: true,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: idleFactor * defaultPatience,
		WriteBufferSize: 32 << 10,
	}
	c.streams = newStreams(c)
	return c
}

// Close ends all calls and connections.
func (c *Client) Close() error {
	c.end(errClosed)
	c.http.CloseIdleConnections()
	return nil
}

// broken is the error of a call that got no answer. If it may have reached the
// peer and changes something, nobody knows its outcome.
func broken(cause error, mayAct bool) error {
	switch {
	case mayAct && errors.Is(cause, errClosed):
		return fmt.Errorf("%w: the client was closed before the answer came", kv.ErrUnknown)
	case mayAct:
		return fmt.Errorf("%w: the request was sent, but no answer came: %w", kv.ErrUnknown, cause)
	case errors.Is(cause, kv.ErrUnavailable) || errors.Is(cause, kv.ErrDenied):
		return cause
	}
	return fmt.Errorf("%w: %w", kv.ErrUnavailable, cause)
}

func silence(d time.Duration) error {
	return fmt.Errorf("the peer has said nothing for %v; it may be frozen or cut off", d)
}
