package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

// keyPath escapes dots too, so that nothing on the way resolves "..".
func keyPath(route, key string) (string, error) {
	if len(key) > kv.MaxKey {
		return "", errLongKey
	}
	return route + strings.ReplaceAll(url.PathEscape(key), ".", "%2E"), nil
}

// Write is a Put whose value is read from r: exactly size bytes, or all of r
// with kv.UnknownSize. It stores all or nothing.
func (c *Client) Write(ctx context.Context, op kv.Op, r io.Reader, size int64) (kv.Result, error) {
	path, err := keyPath("/v1/keys/", op.Key)
	switch {
	case err != nil:
		return kv.Result{}, err
	case size > kv.MaxValue:
		return kv.Result{}, fmt.Errorf("%w: a value has at most %d GiB", kv.ErrTooLarge, kv.MaxValue>>30)
	case op.KeepTTL && op.TTL != 0 || op.If > kv.IfVersion || size < kv.UnknownSize:
		return kv.Result{}, rpc.Invalidf("the options of this put contradict each other, or are out of range")
	}
	q := url.Values{}
	setText(q, "lease", op.Lease)
	if op.KeepTTL {
		q.Set("ttl", "keep")
	}
	if op.TTL != 0 {
		q.Set("ttl", op.TTL.String())
	}
	if op.ExpireAt != 0 {
		q.Set("expire_at", strconv.FormatInt(op.ExpireAt, 10))
	}
	path += "?" + q.Encode()
	header := http.Header{}
	switch op.If {
	case kv.IfAbsent:
		header.Set("If-None-Match", "*")
	case kv.IfPresent:
		header.Set("If-Match", "*")
	case kv.IfVersion:
		header.Set("If-Match", rpc.ETag(op.Version))
	}
	put := request{method: http.MethodPut, path: path, header: header, body: r, size: size}
	if size == kv.UnknownSize || size > kv.MaxInline {
		// Socket buffers hold megabytes, which a peer on a slow line passes on in silence.
		put.patience = 8 * c.patience
	}
	response, err := c.do(ctx, put)
	if response == nil {
		return kv.Result{}, err
	}
	defer response.Body.Close()
	// Reading to the end keeps the connection.
	_, _ = io.Copy(io.Discard, response.Body)
	version, _ := rpc.ParseVersion(response.Header.Get("ETag"))
	return kv.Result{Version: version}, err
}

// Open is a Get that streams the value, for as long as ctx lasts. A read after a
// seek asks the peer again, and fails with kv.ErrCondition if the key has changed.
func (c *Client) Open(ctx context.Context, op kv.Op) (*kv.Value, error) {
	path, err := keyPath("/v1/keys/", op.Key)
	if err != nil {
		return nil, err
	}
	if op.Stale {
		path += "?stale=true"
	}
	response, err := c.do(ctx, request{method: http.MethodGet, path: path})
	if err != nil {
		return nil, err
	}
	version, ok := rpc.ParseVersion(response.Header.Get("ETag"))
	if !ok || response.ContentLength < 0 {
		response.Body.Close()
		return nil, broken(errors.New("the answer has no version or size"), false)
	}
	ttl, _ := time.ParseDuration(response.Header.Get(rpc.TTLHeader))
	expireAt, _ := strconv.ParseInt(response.Header.Get(rpc.ExpireAtHeader), 10, 64)
	leased := response.Header.Get(rpc.LeasedHeader) != ""
	r := &valueReader{ctx: ctx, client: c, path: path, version: version, size: response.ContentLength, body: response.Body}
	return &kv.Value{ReadSeekCloser: r, Version: version, Size: r.size, TTL: ttl, ExpireAt: expireAt, Leased: leased}, nil
}

// valueReader reads one version of a value.
type valueReader struct {
	ctx     context.Context
	client  *Client
	path    string
	version kv.Version
	// body gives the bytes from at on, and the next read wants those from want.
	body           io.ReadCloser
	size, at, want int64
	closed         bool
}

func (r *valueReader) Read(p []byte) (int, error) {
	switch {
	case r.closed:
		return 0, fs.ErrClosed
	case r.want >= r.size:
		return 0, io.EOF
	case r.want != r.at:
		header := http.Header{"Range": {fmt.Sprintf("bytes=%d-", r.want)}, "If-Match": {rpc.ETag(r.version)}}
		response, err := r.client.do(r.ctx, request{method: http.MethodGet, path: r.path, header: header}) //nolint:bodyclose // Close does.
		if err != nil {
			return 0, err
		}
		r.body.Close()
		r.body, r.at = response.Body, r.want
	}
	n, err := r.body.Read(p)
	r.at += int64(n)
	r.want = r.at
	return n, err
}

func (r *valueReader) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += r.want
	case io.SeekEnd:
		offset += r.size
	}
	if offset < 0 {
		return 0, rpc.Invalidf("a seek to before the value's start")
	}
	r.want = offset
	return offset, nil
}

func (r *valueReader) Close() error {
	r.closed = true
	return r.body.Close()
}
