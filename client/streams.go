package client

import (
	"context"
	"io"
	"net/http"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// ownStreams is how many endless streams get a connection each. The rest share a few, by
// HTTP/2, so that ten thousand watches take no ten thousand file descriptors.
const ownStreams = 16

// streams finds a connection for each watch and subscription.
type streams struct {
	open      atomic.Int64
	transport *http.Transport
	// turn guards shared, and lets one at a time connect.
	turn   *semaphore.Weighted
	shared []sharedConn
}

type sharedConn struct {
	*http.ClientConn
	host string
}

func newStreams(c *Client) *streams {
	transport := c.http.Clone()
	// The dialer has seen to TLS.
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetUnencryptedHTTP2(true)
	transport.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 256 << 10, SendPingTimeout: c.patience / 2, PingTimeout: c.patience / 2}
	return &streams{transport: transport, turn: semaphore.NewWeighted(1)}
}

// roundTripper returns what is to carry a request. Use it exactly once.
func (c *Client) roundTripper(ctx context.Context, t target, endless bool) http.RoundTripper {
	s := c.streams
	if !endless || s.open.Load() <= ownStreams || s.turn.Acquire(ctx, 1) != nil {
		return c.http
	}
	defer s.turn.Release(1)
	s.shared = slices.DeleteFunc(s.shared, func(conn sharedConn) bool { return conn.Err() != nil })
	for _, conn := range s.shared {
		if conn.host == t.url.Host && conn.Reserve() == nil {
			return conn
		}
	}
	conn := c.share(ctx, t)
	if conn == nil {
		return c.http
	}
	s.shared = append(s.shared, sharedConn{conn, t.url.Host})
	return conn
}

// share returns a new connection with room for one more stream, or nil if the peer is down
// or of the first release.
func (c *Client) share(ctx context.Context, t target) *http.ClientConn {
	// HTTP/2 must come first on its connection, before any request for a proof.
	t.provable = false
	probe, err := t.request(ctx, http.MethodGet, "/healthz", nil)
	if err != nil {
		return nil
	}
	conn, err := c.streams.transport.NewClientConn(probe.Context(), "http", t.url.Host)
	if err != nil {
		return nil
	}
	forget := context.AfterFunc(c.tenure(), func() { conn.Close() })
	conn.SetStateHook(func(conn *http.ClientConn) {
		if conn.Err() != nil {
			forget()
		}
	})
	response, err := conn.RoundTrip(probe)
	if err == nil {
		_, _ = io.Copy(io.Discard, response.Body)
		response.Body.Close()
		err = conn.Reserve()
	}
	if err != nil {
		conn.Close()
		return nil
	}
	return conn
}
