package redis

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/internal/p2p/quiet"
	"github.com/kringle/kringle/internal/tokens"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/server/redis/resp"
)

// linger is how long a closing connection waits for its last words to be heard.
const linger = 250 * time.Millisecond

var noRoom = resp.Errorf("NOTDONE this peer has had no memory for the command for a long time; send fewer large values at once")

// conn is one client. One goroutine reads and checks its commands, and another
// runs them and writes their replies, so that whoever ends an operation never waits.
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
	store Store
	// grant and token are zero with the peer's own token.
	grant *tokens.Grant
	token ring.Token
	// answered is about the time of the latest write, in Unix nanoseconds.
	answered atomic.Int64
	// listening says that it has subscriptions.
	listening atomic.Bool

	// The reading goroutine owns these.
	in           *reader
	transfer     budget.Client
	accepted     []*call
	acceptedCost int
	name         string
	resp3        bool
	quitting     bool
	// multi and watch are nil unless a transaction is being queued, or keys are watched.
	multi         *multi
	watch         *watch
	subscriptions subscriptions

	queue
}

func newConn(s *Server, socket net.Conn, id int64) *conn {
	c := &conn{server: s, socket: quiet.Conn(socket), id: id}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.in = newReader(c, c.charge)
	c.in.reserve = c.reserve
	c.transfer.Drop = func() { c.drop("it sent a large value too slowly while others waited for its memory") }
	c.room.L, c.news.L = &c.mu, &c.mu
	c.answered.Store(time.Now().UnixNano())
	_ = socket.SetDeadline(time.Now().Add(s.cfg.Patience))
	return c
}

func (c *conn) serve() {
	defer c.socket.Close()
	defer c.abort()
	stop := context.AfterFunc(c.ctx, func() { c.socket.Close() })
	defer stop()

	var worker sync.WaitGroup
	worker.Go(c.work)
	c.read()
	c.in.room.Release()
	c.unsubscribeAll()
	c.endInput()
	worker.Wait()
	for _, k := range c.calls {
		k.room.Release()
	}

	// To close with input unread resets the connection, and the last replies may
	// be lost with it.
	if socket, ok := c.socket.(interface{ CloseWrite() error }); ok && socket.CloseWrite() == nil {
		_ = c.socket.SetReadDeadline(time.Now().Add(linger))
		_, _ = io.Copy(io.Discard, c.socket)
	}
}

func (c *conn) read() {
	for !c.quitting && c.ctx.Err() == nil && !c.server.closing.Load() {
		args, err := c.in.next()
		if err == nil {
			c.accept(c.interpret(args))
			continue
		}
		broken, isBroken := errors.AsType[protocolError](err)
		switch {
		case errors.Is(err, errOversized) && !c.member.Load():
			c.accept(c.refuse(noAuth))
		case errors.Is(err, errOversized):
			c.accept(c.refuse(tooLarge))
		case errors.Is(err, errNoRoom):
			c.accept(c.refuse(noRoom))
		case isBroken:
			c.accept(answer(resp.Errorf("ERR %v", broken)))
			c.server.logDrop(c.socket, broken.Error())
			return
		case errors.Is(err, os.ErrDeadlineExceeded) && !c.server.closing.Load():
			c.drop("it has not shown the token in time")
		default:
			return
		}
	}
}

// Read is the reader's source. Before it waits for the client, it starts what has come.
func (c *conn) Read(p []byte) (int, error) {
	c.handOver()
	c.transfer.Begin()
	n, err := c.socket.Read(p)
	c.transfer.End(n)
	return n, err
}

// reserve waits for room for a large value, so that a crowd of clients is slowed down.
func (c *conn) reserve(size int64) (*budget.Hold, error) {
	if room, ok := budget.Values.TryReserve(size, &c.transfer); ok {
		return room, nil
	}
	c.handOver()
	ctx, cancel := context.WithTimeout(c.ctx, c.server.cfg.Patience)
	defer cancel()
	return budget.Values.Reserve(ctx, size, &c.transfer)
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
