package client

import (
	"bytes"
	"context"
	"fmt"

	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

// Do runs one operation and waits for its outcome.
func (c *Client) Do(ctx context.Context, op kv.Op) (kv.Result, error) {
	return keys.Await(ctx, func(op kv.Op, done func(kv.Result, error)) { c.submit(ctx, op, done) }, op)
}

// Submit is Do without the wait. It calls done exactly once, on any goroutine
// and perhaps before it returns, and done must not block.
func (c *Client) Submit(op kv.Op, done func(kv.Result, error)) {
	c.submit(context.Background(), op, done)
}

func (c *Client) submit(ctx context.Context, op kv.Op, done func(kv.Result, error)) {
	var err error
	if op.Kind != kv.Put {
		op.Value = nil
	}
	switch {
	case len(op.Key) > kv.MaxKey || len(op.Lease) > kv.MaxKey:
		err = errLongKey
	case op.AbsentSince != 0:
		err = errEmbeddedOnly
	case len(op.Value) > kv.MaxBuffered:
		err = errBuffered
	case len(op.Value) > rpc.MaxFramed:
		c.apart(ctx, op, c.putLarge, done)
	default:
		err = c.sendAnywhere(rpc.Pack(op), call{ctx: ctx, key: op.Key, writes: !rpc.Reads(op), stale: op.Stale, done: done}, 1)
	}
	if err != nil {
		done(kv.Result{}, err)
	}
}

// callPacked makes a call that is no single operation.
func (c *Client) callPacked(ctx context.Context, op kv.Op, writes bool) (kv.Result, error) {
	// Await takes only the kind from this, to tell what an interruption means.
	like := kv.Op{Kind: kv.Get}
	if writes {
		like.Kind = kv.Put
	}
	return keys.Await(ctx, func(_ kv.Op, done func(kv.Result, error)) {
		if err := c.sendAnywhere(op, call{ctx: ctx, writes: writes, done: done}, 1); err != nil {
			done(kv.Result{}, err)
		}
	}, like)
}

var (
	errFirstRelease = fmt.Errorf("%w: the peer is of an earlier release, which lacks this; upgrade it", kv.ErrInvalid)
	errEmbeddedOnly = fmt.Errorf("%w: only an embedded peer takes AbsentSince", kv.ErrInvalid)
	errLongNote     = fmt.Errorf("%w: a holder's name has at most %d bytes, and its note %d", kv.ErrTooLarge, kv.MaxKey, kv.MaxNote)
	errLongKey      = fmt.Errorf("%w: a key has at most %d bytes", kv.ErrTooLarge, kv.MaxKey)
	errBuffered     = fmt.Errorf("%w: stream a value of over %d MiB with Write and Open", kv.ErrTooLarge, kv.MaxBuffered>>20)
)

// maxLarge is how many calls with a large value have a connection at a time.
const maxLarge = 16

// apart runs a call whose value fits no frame, when its turn comes.
func (c *Client) apart(ctx context.Context, op kv.Op, do func(context.Context, kv.Op) (kv.Result, error), done func(kv.Result, error)) {
	if c.largeCalls.Add(1) > maxCalls {
		c.largeCalls.Add(-1)
		done(kv.Result{}, errOverload)
		return
	}
	go func() {
		c.largeTurn <- struct{}{}
		result, err := do(ctx, op)
		<-c.largeTurn
		c.largeCalls.Add(-1)
		done(result, err)
	}()
}

func (c *Client) putLarge(ctx context.Context, op kv.Op) (kv.Result, error) {
	return c.Write(ctx, op, bytes.NewReader(op.Value), int64(len(op.Value)))
}

func (c *Client) getLarge(ctx context.Context, op kv.Op) (kv.Result, error) {
	v, err := c.Open(ctx, op)
	if err != nil {
		return kv.Result{}, err
	}
	return keys.Buffer(v)
}
