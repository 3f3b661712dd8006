package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

// forever is the patience for work that takes as long as the data is large.
const forever = time.Duration(math.MaxInt64)

// request is one HTTP exchange with the peer.
type request struct {
	method, path string
	header       http.Header
	// body has size bytes, or kv.UnknownSize.
	body io.Reader
	size int64
	// data, in place of body, can be sent again.
	data []byte
	// patience is how long the peer may be silent. Zero is twice the client's.
	patience time.Duration
	// endless marks a stream that lasts until its caller ends it.
	endless bool
}

func jsonRequest(method, path string, in any) (request, error) {
	r := request{method: method, path: path}
	if in == nil {
		return r, nil
	}
	text, err := json.Marshal(in)
	r.data, r.header = text, http.Header{"Content-Type": {"application/json"}}
	return r, err
}

func (t target) request(ctx context.Context, method, path string, body io.Reader) (*http.Request, error) {
	r, err := http.NewRequestWithContext(context.WithValue(ctx, targetKey{}, t), method, t.url.String()+path, body)
	if err == nil {
		r.Header.Set("Authorization", "Bearer "+t.token)
	}
	return r, err
}

// exchange watches one request. Its timer runs only while the peer is waited for.
type exchange struct {
	ctx      context.Context
	finish   func()
	timer    *time.Timer
	patience time.Duration
	writes   bool
	// The peer can act only on a request that had a connection and was whole.
	connected, whole atomic.Bool
	// inputErr is why the caller's reader failed.
	inputErr atomic.Pointer[error]
}

func (x *exchange) failed(err error) error {
	if input := x.inputErr.Load(); input != nil {
		return *input
	}
	if x.ctx.Err() != nil {
		err = context.Cause(x.ctx)
	}
	return broken(err, x.writes && x.connected.Load() && x.whole.Load())
}

// do returns a successful response, or an error along with the response that
// told of it, if one did. The caller closes the body of the former.
func (c *Client) do(ctx context.Context, r request) (*http.Response, error) {
	for tries := 1; ; tries++ {
		if r.data != nil {
			r.body, r.size = bytes.NewReader(r.data), int64(len(r.data))
		}
		tenure := c.tenure()
		x := &exchange{patience: cmp.Or(r.patience, 2*c.patience), writes: r.method != http.MethodGet}
		response, err := c.try(ctx, tenure, x, r)
		spent := r.size != 0 && r.data == nil && x.connected.Load()
		if spent || !c.notDone(err, tries) || !c.movedOn(ctx, tenure) {
			return response, err
		}
	}
}

func (c *Client) try(ctx, tenure context.Context, x *exchange, r request) (*http.Response, error) {
	t, err := c.find()
	if c.life.Err() != nil {
		err = errClosed
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	forget := context.AfterFunc(tenure, func() { cancel(context.Cause(tenure)) })
	x.ctx, x.timer = ctx, time.AfterFunc(x.patience, func() { cancel(silence(x.patience)) })
	x.finish = func() { forget(); x.timer.Stop(); cancel(nil) }

	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { x.connected.Store(true) }}
	req, err := t.request(httptrace.WithClientTrace(ctx, trace), r.method, r.path, nil)
	if err != nil {
		x.finish()
		return nil, err
	}
	maps.Copy(req.Header, r.header)
	if x.whole.Store(r.size == 0); r.size != 0 {
		req.Body, req.ContentLength = io.NopCloser(&input{x, r.body, r.size}), r.size
	}
	response, err := c.roundTripper(ctx, t, r.endless).RoundTrip(req)
	if err != nil {
		defer x.finish()
		return nil, x.failed(err)
	}
	x.timer.Stop()
	response.Body = &output{x, response.Body}
	if response.StatusCode >= 300 {
		defer response.Body.Close()
		return response, refusal(response)
	}
	return response, nil
}

// input is a request's body. left is below zero if its size is unknown.
type input struct {
	*exchange
	r    io.Reader
	left int64
}

func (in *input) Read(p []byte) (int, error) {
	switch {
	case in.left == 0:
		return 0, io.EOF
	case in.ctx.Err() != nil:
		return 0, in.ctx.Err()
	case in.left > 0:
		p = p[:min(int64(len(p)), in.left)]
	}
	in.timer.Stop()
	n, err := in.r.Read(p)
	in.timer.Reset(in.patience)
	switch in.left -= int64(n); {
	case in.left == 0 || in.left < 0 && atEnd(err):
		in.whole.Store(true)
		return n, io.EOF
	case atEnd(err):
		err = fmt.Errorf("%w: the input ended %d bytes short of its size", kv.ErrInvalid, in.left)
	}
	if err != nil {
		in.inputErr.Store(new(err))
	}
	return n, err
}

// atEnd takes no wrapped io.EOF for an end: that is a source that broke off.
func atEnd(err error) bool { return err == io.EOF } //nolint:errorlint // See above.

// output is a response's body.
type output struct {
	*exchange
	body io.ReadCloser
}

func (out *output) Read(p []byte) (int, error) {
	out.timer.Reset(out.patience)
	n, err := out.body.Read(p)
	out.timer.Stop()
	if err != nil && !atEnd(err) {
		err = out.failed(fmt.Errorf("the peer's answer broke off: %w", err))
	}
	return n, err
}

func (out *output) Close() error {
	defer out.finish()
	return out.body.Close()
}

// refusal returns the error that a response tells of.
func refusal(response *http.Response) error {
	e := new(rpc.Error)
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(e) == nil && e.Code != "" {
		lacks := e.Code == rpc.NoRoute || e.Code == rpc.BadMethod || strings.Contains(e.Message, "there is no option")
		if lacks && response.Header.Get(rpc.ExtendedHeader) == "" {
			e.Message = errFirstRelease.Error()
		}
		return e
	}
	// The first release takes the removal of a prefix for that of a key with a slash missing.
	if response.StatusCode == http.StatusTemporaryRedirect && response.Request.Method == http.MethodDelete {
		return errFirstRelease
	}
	if response.StatusCode == http.StatusPreconditionFailed {
		return fmt.Errorf("%w: the key has changed", kv.ErrCondition)
	}
	return broken(fmt.Errorf("the answer %q is not that of a peer's API", response.Status), response.Request.Method != http.MethodGet)
}

// Call makes a request of the HTTP API. It sends in and fills out as JSON;
// either may be nil.
func (c *Client) Call(ctx context.Context, method, path string, in, out any) error {
	r, err := jsonRequest(method, path, in)
	if err != nil {
		return err
	}
	return c.call(ctx, r, out)
}

func (c *Client) call(ctx context.Context, r request, out any) error {
	response, err := c.do(ctx, r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || out == nil {
		return err
	}
	return json.Unmarshal(text, out)
}
