package client

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

const (
	// Past either of these, a call fails at once as not done.
	maxCalls   = 1 << 16
	maxBacklog = 256 << 20
	// An idle socket takes this much without blocking.
	directWrite = 4 << 10
)

var errOverload = fmt.Errorf("%w: too many calls are waiting in this client", kv.ErrUnavailable)

// call is an operation that waits for its reply.
type call struct {
	ctx           context.Context
	key           string
	writes, stale bool
	// packed tells that a peer of the first release refuses it.
	packed bool
	done   func(kv.Result, error)
	// offset is where its frame starts in the stream.
	offset int64
}

// session is one connection and the calls on it, which may queue while it is
// being made. The client's lock guards it.
type session struct {
	// tenure ends when the client leaves the peer.
	tenure  context.Context
	out     *rpc.Outbox
	request rpc.Request
	calls   map[uint64]call
	// quiet counts the checks since a reply came or, if none was due, a call went.
	quiet int
	// extended tells that the peer is later than the first release. Only run uses it.
	extended bool
}

func (c *Client) send(op kv.Op, waiting call) error {
	c.mu.Lock()
	if c.session == nil || c.session.tenure != c.tenure() {
		if c.life.Err() != nil {
			c.mu.Unlock()
			return errClosed
		}
		c.session = &session{tenure: c.tenure(), out: rpc.NewOutbox(), calls: map[uint64]call{}}
		go c.run(c.session)
	}
	s := c.session
	if len(s.calls) >= maxCalls || len(op.Value) > directWrite && s.out.Backlog() >= maxBacklog {
		c.mu.Unlock()
		return errOverload
	}
	alone := len(s.calls) == 0
	if alone {
		s.quiet = 0
	}
	s.request.ID, s.request.Op = s.request.ID+1, op
	waiting.packed = op.Kind >= rpc.TxnKind
	waiting.offset = s.out.Add(&s.request)
	s.request.Op.Value = nil
	s.calls[s.request.ID] = waiting
	c.mu.Unlock()
	if alone {
		s.out.Flush(directWrite)
	} else {
		s.out.Kick()
	}
	return nil
}

// run lives as long as the session, and then fails the calls that are left.
func (c *Client) run(s *session) {
	ctx, cancel := context.WithCancelCause(s.tenure)
	go c.guard(ctx, s, cancel)
	conn, frames, err := c.upgrade(ctx, s)
	if err == nil {
		context.AfterFunc(ctx, func() { conn.Close() })
		// After a failed write, the reader still gets the replies that have come.
		go func() { _ = s.out.Run(conn, nil) }()
		err = c.receive(s, frames)
	}
	c.mu.Lock()
	if c.session == s {
		c.session = nil
	}
	unsent := s.out.Abort()
	c.mu.Unlock()
	if cancel(err); errors.Is(err, errGoodbye) {
		unsent = 0
	}
	for _, left := range s.calls {
		left.done(kv.Result{}, broken(context.Cause(ctx), left.writes && left.offset < unsent))
	}
}

// guard ends a session whose peer is silent, or that nobody uses. It counts
// checks rather than read the clock, so that a machine that slept blames nobody.
func (c *Client) guard(ctx context.Context, s *session, cancel context.CancelCauseFunc) {
	const checks = 5
	tick := time.NewTicker(c.patience / checks)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		c.mu.Lock()
		if s.quiet++; s.quiet > checks && len(s.calls) > 0 || s.quiet > idleFactor*checks {
			if c.session == s {
				c.session = nil
			}
			cancel(silence(c.patience))
		}
		c.mu.Unlock()
	}
}

func (c *Client) upgrade(ctx context.Context, s *session) (net.Conn, *bufio.Reader, error) {
	t, err := c.find()
	if err != nil {
		return nil, nil, err
	}
	conn, err := c.dial(ctx, t)
	if err != nil {
		return nil, nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	r, _ := t.request(ctx, http.MethodGet, rpc.CallsPath, nil)
	r.Header.Set("Connection", "Upgrade")
	r.Header.Set("Upgrade", rpc.Protocol)
	r.Header.Set(rpc.ExtendedHeader, "true")
	frames := bufio.NewReaderSize(conn, 32<<10)
	var response *http.Response
	if err = r.Write(conn); err == nil {
		response, err = http.ReadResponse(frames, r)
	}
	if err == nil && response.StatusCode != http.StatusSwitchingProtocols {
		err = refusal(response)
		response.Body.Close()
	}
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	s.extended = response.Header.Get(rpc.ExtendedHeader) != ""
	return conn, frames, nil
}

var errGoodbye = errors.New("the peer is stopping")

func (c *Client) receive(s *session, frames *bufio.Reader) error {
	var reply rpc.Reply
	for {
		reply = rpc.Reply{}
		if err := rpc.ReadFrame(frames, &reply); err != nil {
			return fmt.Errorf("the connection to the peer broke: %w", err)
		}
		if reply.ID == rpc.Goodbye {
			return errGoodbye
		}
		c.mu.Lock()
		answered, ok := s.calls[reply.ID]
		delete(s.calls, reply.ID)
		s.quiet = 0
		c.mu.Unlock()
		switch {
		case !ok:
			return errors.New("the peer answered a call that was not made")
		case answered.packed && !s.extended:
			answered.done(kv.Result{}, errFirstRelease)
		case reply.Failure.Code == "":
			answered.done(reply.Result, nil)
		case reply.Failure.Code == rpc.Streamed:
			c.apart(answered.ctx, kv.Op{Key: answered.key, Stale: answered.stale}, c.getLarge, answered.done)
		default:
			answered.done(reply.Result, new(reply.Failure))
		}
	}
}
