package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/cache/internal/rules"
	"github.com/kringle/kringle/guid"
)

const (
	// headTimeout is long because a module proxy may clone a repository first.
	headTimeout = 5 * time.Minute
	// standInTimeout replaces it when a stale copy could be served instead.
	standInTimeout = 10 * time.Second
	// stallTimeout ends a shared download that has stopped moving.
	stallTimeout = time.Minute
)

var errStalled = fmt.Errorf("the origin stopped answering: %w", os.ErrDeadlineExceeded)

// fetch gets an object as its home: from a neighbour that was the home before,
// else from the origin. old may be nil.
func (c *Cache) fetch(req *request, old *objects.Reader) (*answer, error) {
	if old == nil && req.adopts {
		if a := c.adopt(req); a != nil {
			if a.head.Policy.Satisfies(&req.directives, time.Since(a.head.Born)) {
				return a, nil
			}
			if a.kept != nil && !req.directives.OnlyIfCached {
				fetched, err := c.download(req, a.kept)
				if fetched = orStale(req, a.kept, fetched, err); fetched != nil {
					return fetched, nil
				}
				return nil, err
			}
			a.close()
		}
	}
	if req.directives.OnlyIfCached {
		return nil, errNotCached
	}
	return c.download(req, old)
}

// download asks the origin, conditionally if there is an old copy.
func (c *Cache) download(req *request, old *objects.Reader) (*answer, error) {
	out, timeout, forward := origin.Request{Header: req.header}, headTimeout, "uri-miss"
	if old != nil {
		out.Conditions, out.Source, forward = rules.Conditions(old.Head.Header), old.Head.Source, "stale"
		if time.Since(old.Head.Born) < old.Head.Policy.Lifetime && !old.Head.Policy.NoCache {
			forward = "request"
		}
		if standsIn(req, old.Head) {
			timeout = standInTimeout
		}
	}
	asked := time.Now()
	resp, body, err := c.open(req, out, timeout)
	if err != nil {
		return nil, err
	}
	a := &answer{
		stream: body, abort: body.abort, cookies: takeCookies(resp.Header),
		story: story{tier: fromOrigin, forward: forward, status: resp.Status, failed: origin.Failed(resp.Status)},
	}
	if resp.Status == http.StatusNotModified && old != nil {
		body.Close()
		header, same := rules.Freshen(old.Head.Header, resp.Header)
		if !same {
			c.store.Discard(old)
			return c.download(req, nil)
		}
		resp.Status, resp.Header, resp.Length = old.Head.Status, header, old.Head.Length
		resp.Scope = max(resp.Scope, old.Head.Scope)
		head := describe(req, resp, asked, false)
		head.Download = old.Head.Download
		c.renew(a, old, head)
		return a, nil
	}
	a.head = describe(req, resp, asked, a.cookies != nil)
	if resp.Length == 0 { // nobody reads such a body, so nothing else checks it
		if _, err := io.ReadAll(origin.Verified(http.NoBody, digestOf(req.image, a.head))); err != nil {
			body.Close()
			return nil, err
		}
	}
	if old != nil && a.failed {
		a.head.Unshared = true // an error must not replace a good copy
		a.head.Judge()
	}
	body.watched = a.head.Policy.Storable
	c.keep(a, req, old, true)
	return a, nil
}

// describe makes a head of an origin's response.
func describe(req *request, resp *origin.Response, asked time.Time, withCookie bool) *objects.Head {
	now := time.Now()
	if resp.Status == http.StatusOK {
		annotateImage(req.image, resp.Header)
	}
	if req.image.Digest == "" {
		rules.AddVary(resp.Header, resp.Vary)
	}
	head := &objects.Head{
		Key: req.key, Download: guid.ID{Hi: rand.Uint64(), Lo: rand.Uint64()},
		Status: resp.Status, Header: resp.Header, Length: resp.Length, Scope: resp.Scope, Source: resp.Source,
		Circumstances: rules.Circumstances{
			Mirror: req.mirror, Package: packageFile.MatchString(req.url), Limit: resp.Limit,
			Personal: withCookie, Unshared: resp.Private,
		},
		Born: now.Add(-rules.InitialAge(resp.Header, asked, now)).Round(0), Checked: asked,
	}
	if req.image.Digest != "" {
		// One repository's 404 says nothing about another's copy of the digest.
		head.Limit, head.Unshared = rules.Span{}, resp.Status != http.StatusOK
	}
	head.Judge()
	head.Variant = rules.Variant(head.Policy.Vary, req.header)
	return head
}

// takeCookies moves the headers that are for one user out of h.
func takeCookies(h http.Header) (cookies http.Header) {
	for _, name := range []string{"Set-Cookie", "Set-Cookie2", "Authentication-Info"} {
		if values := h[name]; values != nil {
			if cookies == nil {
				cookies = http.Header{}
			}
			cookies[name] = values
			delete(h, name)
		}
	}
	return cookies
}

// renew turns a into the old copy under a newer head.
func (c *Cache) renew(a *answer, old *objects.Reader, head *objects.Head) {
	a.head, a.kept, a.tier = head, old.Another(), stored(old).tier
	if !c.store.Purged(head) {
		c.store.Update(a.kept, head)
	}
}

// keep stores a streaming answer in place of old, if it may and there is room.
func (c *Cache) keep(a *answer, req *request, old *objects.Reader, own bool) {
	if old != nil && !a.failed {
		c.store.Discard(old)
	}
	resume := c.resumer(req, a.head)
	if digest := digestOf(req.image, a.head); digest != "" {
		a.stream = origin.Verified(a.stream, digest)
		resume = func(int64, uint32) (io.ReadCloser, error) {
			return nil, errors.New("the cache ran out of room, and half a download cannot be checked")
		}
	}
	if a.head.Policy.Storable {
		a.kept = c.store.Add(a.head, own, a.stream, resume)
	}
}

// open sends a shared GET, which outlives the request that caused it.
func (c *Cache) open(req *request, out origin.Request, timeout time.Duration) (*origin.Response, *watchedBody, error) {
	out.Method = http.MethodGet
	ctx, cancel := context.WithCancelCause(c.ctx)
	watchdog := time.AfterFunc(timeout, func() { cancel(errStalled) })
	resp, err := c.send(ctx, req, out)
	if watchdog.Stop(); err != nil {
		cancel(nil)
		return nil, nil, err
	}
	return resp, &watchedBody{ReadCloser: resp.Body, watchdog: watchdog, abort: func() { cancel(nil) }}, nil
}

// send fills in where a request goes and for whom, and sends it.
func (c *Cache) send(ctx context.Context, req *request, out origin.Request) (_ *origin.Response, err error) {
	if out.URL, err = url.Parse(req.url); err != nil {
		return nil, errors.New("the URL is malformed") // err would quote its secrets
	}
	out.Clearance = req.clearance
	if req.mirror && (out.Method == http.MethodGet || out.Method == http.MethodHead) && out.Body == nil {
		out.Follow, out.Image = true, req.image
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
