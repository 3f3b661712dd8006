package redis

import (
	"bufio"
	"context"
	"io"

	"github.com/kringle/kringle/kv"
)

// maxStreams bounds the large values that one connection has open, since the
// peer has room for only so many transfers.
const maxStreams = 4

// getLarge finishes the GET of a chunked value, which is then read only as fast
// as the client takes it.
func (c *conn) getLarge(k *call) {
	c.mu.Lock()
	// The first in line never waits, or later ones could keep its place for ever.
	for c.streams >= maxStreams && c.head != k && !c.aborted {
		c.turn.Wait()
	}
	c.streams++
	c.mu.Unlock()

	value, err := c.store.Open(c.ctx, kv.Op{Key: k.op.Key})
	if err != nil {
		c.endStream()
		c.finish(k, valueOrNull(kv.Result{}, err))
		return
	}
	claim := context.AfterFunc(c.ctx, func() { value.Close() })
	// RESP cannot take back a length, so after an error the connection must end.
	k.pour = func(w *bufio.Writer) error {
		if !claim() {
			return errDropped
		}
		defer c.endStream()
		defer value.Close()
		putNumber(w, kindBulk, value.Size)
		// Without the wrapper, w would copy through its own small buffer.
		if _, err := io.CopyBuffer(struct{ io.Writer }{w}, value, make([]byte, 256<<10)); err != nil {
			return err
		}
		putLine(w, nil)
		return nil
	}
	c.finish(k, reply{})
}

func (c *conn) endStream() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.streams--
	c.turn.Broadcast()
}
