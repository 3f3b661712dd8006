package redis

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/internal/tokens"
	"github.com/kringle/kringle/kv"
)

// linger is how long a closing connection waits for its last words to be heard.
const linger = 250 * time.Millisecond

// conn is one client. One goroutine reads and starts its commands, and another
// writes their replies, so that whoever finishes a command never waits.
type conn struct {
	server *Server
	socket net.Conn
	id     int64
	// ctx ends when the connection is aborted.
	ctx    context.Context
	cancel context.CancelFunc
	// member says that the client has shown the token.
	member atomic.Bool
	// store is the keys as that token sees them. It is set once, before any command uses it.
	store kv.Store
	// grant is nil with the peer's own token.
	grant *tokens.Grant
	// answered is the time of the latest write, in Unix nanoseconds.
	answered atomic.Int64

	// The reading goroutine owns these.
	in       *reader
	name     string
	resp3    bool
	quitting bool
	// inMulti says that the client believes a transaction to be open.
	inMulti bool

	pipeline
}

func newConn(s *Server, socket net.Conn, id int64) *conn {
	c := &conn{server: s, socket: socket, id: id}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.in = newReader(socket, c.charge)
	c.room.L, c.news.L, c.turn.L = &c.mu, &c.mu, &c.mu
	c.latest = map[string]*call{}
	c.answered.Store(time.Now().UnixNano())
	_ = socket.SetDeadline(time.Now().Add(s.cfg.Patience))
	return c
}

func (c *conn) serve() {
	defer c.socket.Close()
	defer c.abort()
	stop := context.AfterFunc(c.ctx, func() { c.socket.Close() })
	defer stop()

	var writer sync.WaitGroup
	writer.Go(c.write)
	c.read()
	c.endInput()
	writer.Wait()

	// To close with input unread resets the connection, and the last replies may
	// be lost with it.
	if socket, ok := c.socket.(interface{ CloseWrite() error }); ok && socket.CloseWrite() == nil {
		_ = c.socket.SetReadDeadline(time.Now().Add(linger))
		_, _ = io.Copy(io.Discard, c.socket)
	}
}

func (c *conn) read() {
	for !c.quitting && c.awaitRoom() && !c.server.closing.Load() {
		args, err := c.in.next()
		if err == nil {
			c.server.commands.Add(1)
			c.enqueue(c.interpret(args))
		} else if errors.Is(err, errOversized) && !c.member.Load() {
			c.enqueue(answer(noAuth))
		} else if errors.Is(err, errOversized) {
			c.enqueue(answer(tooLarge))
		} else if broken, ok := errors.AsType[protocolError](err); ok {
			c.enqueue(answer(failure("ERR %v", broken)))
			return
		} else {
			return
		}
	}
}

func (c *conn) write() {
	out := bufio.NewWriterSize(patientWriter{c}, 8<<10)
	for {
		first := c.awaitReplies()
		if first == nil {
			return
		}
		freed := 0
		for k := first; k != nil; k = k.next {
			if k.pour == nil {
				k.reply.encode(out, k.resp3)
			} else if k.pour(out) != nil {
				_ = out.Flush()
				c.abort()
				return
			}
			freed += k.cost
		}
		if out.Flush() != nil {
			c.abort()
			return
		}
		c.release(freed)
	}
}

// patientWriter fails when the client stops reading, but not when a slow one
// takes long over a large value.
type patientWriter struct{ *conn }

func (w patientWriter) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		now := time.Now()
		w.answered.Store(now.UnixNano())
		_ = w.socket.SetWriteDeadline(now.Add(w.server.cfg.Patience))
		var n int
		n, err = w.socket.Write(p[written:min(len(p), written+256<<10)])
		written += n
	}
	return written, err
}

// setMember grants or takes back what the token allows.
func (c *conn) setMember(member bool) {
	c.member.Store(member)
	c.in.limits = memberLimits
	var deadline time.Time
	if !member {
		c.in.limits = strangerLimits
		deadline = time.Now().Add(c.server.cfg.Patience)
	}
	_ = c.socket.SetReadDeadline(deadline)
}
