package redis

import (
	"fmt"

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

var errDropped = fmt.Errorf("%w: the connection was dropped", kv.ErrUnavailable)

// borrow charges for memory that a few bytes of input ask for, before it is
// taken. It reports whether the connection has survived that.
func (c *conn) borrow(bytes int) bool {
	c.charge(bytes)
	return c.ctx.Err() == nil
}
