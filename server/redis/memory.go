package redis

import (
	"fmt"
	"sync/atomic"

	"github.com/kringle/kringle/kv"
)

// hold counts memory against the connection and the server. It needs c.mu.
func (c *conn) hold(bytes int) {
	if !c.aborted {
		c.held += bytes
		c.server.held.Add(int64(bytes))
	}
}

func (c *conn) charge(bytes int) {
	c.mu.Lock()
	c.hold(bytes)
	c.mu.Unlock()
	c.server.shed()
}

func (c *conn) release(bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hold(-bytes)
}

func (c *conn) holding() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held
}

// message is data that subscribers share. Each is charged for it, but the server only once.
type message struct {
	size    int64
	readers atomic.Int32
}

// share comes before the charge for a message. It needs c.mu.
func (c *conn) share(m *message) {
	c.messages = append(c.messages, m)
	if m.readers.Add(1) > 1 {
		c.server.held.Add(-m.size)
	}
}

// unshare follows the end of the charge for the first n messages. It needs c.mu.
func (c *conn) unshare(n int) {
	for _, m := range c.messages[:n] {
		if m.readers.Add(-1) > 0 {
			c.server.held.Add(m.size)
		}
	}
	c.messages = c.messages[n:]
}

var errDropped = fmt.Errorf("%w: the connection was dropped", kv.ErrUnavailable)

// borrow charges for memory that a few bytes of input ask for, before it is
// taken. It reports whether the connection has survived that.
func (c *conn) borrow(bytes int) bool {
	c.charge(bytes)
	return c.ctx.Err() == nil
}
