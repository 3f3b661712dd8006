package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/kringle/kringle/cache/internal/ecosystem"
	"github.com/kringle/kringle/cache/internal/origin"
)

// open sends a shared read, which outlives the request that caused it.
func (c *Cache) open(req *request, out origin.Request, timeout time.Duration) (*origin.Response, *watchedBody, error) {
	out.Method, out.Access = http.MethodGet, req.site.access
	if req.head {
		out.Method = http.MethodHead
	}
	ctx, cancel := context.WithCancelCause(c.ctx)
	watchdog := time.AfterFunc(timeout, func() { cancel(errStalled) })
	resp, err := c.send(ctx, req, out)
	watchdog.Stop()
	if err != nil {
		cancel(nil)
		return nil, nil, err
	}
	return resp, &watchedBody{ReadCloser: resp.Body, watchdog: watchdog, abort: func() { cancel(nil) }}, nil
}

// send fills in where a request goes and for whom, and sends it.
func (c *Cache) send(ctx context.Context, req *request, out origin.Request) (_ *origin.Response, err error) {
	out.URL, err = url.Parse(req.url)
	if err != nil {
		return nil, errors.New("the URL is malformed") // err would quote its secrets
	}
	out.Clearance, out.Doubted, out.Interim = req.clearance, req.doubted, req.interim
	if req.mirror && (out.Method == http.MethodGet || out.Method == http.MethodHead) && out.Body == nil {
		out.Follow, out.Fixed, out.Image = true, req.kind == ecosystem.Fixed, req.image
	}
	resp, err := c.origins.Do(ctx, out)
	if err != nil {
		return nil, fmt.Errorf("fetching from %s: %w", out.URL.Host, err)
	}
	return resp, nil
}

// watchedBody fails if it is watched and a read waits for stallTimeout.
type watchedBody struct {
	io.ReadCloser
	watchdog *time.Timer
	watched  bool
	abort    func()
}

func (b *watchedBody) Read(p []byte) (int, error) {
	if b.watched {
		b.watchdog.Reset(stallTimeout)
		defer b.watchdog.Stop()
	}
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.abort()
	return b.ReadCloser.Close()
}
