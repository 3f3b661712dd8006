package redis

import (
	"bufio"
	"context"
	"errors"
	"io"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/server/redis/resp"
)

// retryAlone hands the GET of a chunked value back to the worker.
func (c *conn) retryAlone(k *call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	k.started = false
	k.alone = func(ctx context.Context) resp.Reply { return c.getLarge(ctx, k) }
	c.news.Signal()
}

// getLarge opens a value, which is then read only as fast as the client takes it.
func (c *conn) getLarge(ctx context.Context, k *call) resp.Reply {
	value, err := c.store.Open(ctx, kv.Op{Key: k.op.Key})
	if err != nil {
		return valueOrNull(kv.Result{}, err)
	}
	// RESP cannot take back a length, so after an error the connection must end.
	k.pour = func(w *bufio.Writer) error {
		defer value.Close()
		resp.PutNumber(w, resp.KindBulk, value.Size)
		// Without the wrapper, w would copy through its own small buffer.
		if _, err := io.CopyBuffer(struct{ io.Writer }{w}, value, make([]byte, 256<<10)); err != nil {
			return err
		}
		resp.PutLine(w, nil)
		return nil
	}
	return resp.Reply{}
}

// getLargeRange reads only the range, so it works on values of any size.
func (c *conn) getLargeRange(ctx context.Context, key string, first, last int64) resp.Reply {
	value, err := c.store.Open(ctx, kv.Op{Key: key})
	if errors.Is(err, kv.ErrNotFound) {
		return resp.Bulk(nil)
	}
	if err != nil {
		return failed(err)
	}
	defer value.Close()
	offset, length := clip(first, last, value.Size)
	if length > kv.MaxBuffered {
		return tooLarge
	}
	if !c.borrow(int(length)) {
		return failed(errDropped)
	}
	defer c.release(int(length))
	data := make([]byte, length)
	if _, err = value.Seek(offset, io.SeekStart); err == nil {
		_, err = io.ReadFull(value, data)
	}
	if err != nil {
		return failed(err)
	}
	return resp.Bulk(data)
}
