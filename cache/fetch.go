package cache

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"time"

	"github.com/kringle/kringle/cache/internal/ecosystem"
	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/cache/internal/rules"
	"github.com/kringle/kringle/guid"
)

const (
	// headTimeout is long because a module proxy may clone a repository first.
	// An origin that answers nothing at all is given up much sooner.
	headTimeout = 5 * time.Minute
	// stallTimeout ends a shared download that has stopped moving.
	stallTimeout = time.Minute
)

var errStalled = fmt.Errorf("the origin stopped answering: %w", os.ErrDeadlineExceeded)

// fetch gets an object as its home: from a neighbour that was the home before,
// else from the origin. old may be nil.
func (c *Cache) fetch(req *request, old *objects.Reader) (*answer, error) {
	if old == nil && req.adopts {
		a := c.adopt(req)
		if a != nil && (fresh(req, a.head, time.Now()) || req.lastResort && standsIn(req, a.head)) {
			return a, nil
		}
		defer a.close()
		if a != nil && a.kept != nil {
			again := *req
			again.adopts, again.alone = false, true
			return c.get(c.ctx, &again)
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
		out.Held, forward = held(req, old.Head), "stale"
		if old.Head.Policy.Satisfies(&rules.Directives{}, time.Since(old.Head.Born)) {
			forward = "request"
		}
		if standsIn(req, old.Head) {
			// While this request hangs, others take the copy and ask no more.
			out.Spare, timeout = true, 3*c.originPatience
		}
	}
	asked := time.Now()
	resp, body, err := c.open(req, out, timeout)
	if err != nil {
		return nil, err
	}
	cookies := takeCookies(resp.Header)
	a := &answer{
		stream: body, abort: body.abort, cookies: withCookies(cookies, resp.Cookies),
		story: story{tier: fromOrigin, forward: forward, status: resp.Status, failed: failure(req, resp)},
	}
	if resp.Status == http.StatusNotModified && old != nil {
		body.Close()
		head, same := freshened(req, old.Head, resp, asked)
		if !same {
			return c.download(req, nil)
		}
		c.renew(a, old, head)
		return a, nil
	}
	a.head = describe(req, resp, asked, resp.Born(asked), cookies != nil)
	if resp.Length == 0 { // nobody reads such a body, so nothing else checks it
		if _, err := io.ReadAll(origin.Verified(http.NoBody, digestOf(req.image, a.head))); err != nil {
			body.Close()
			return nil, err
		}
	}
	body.watched = a.head.Policy.Storable
	c.keep(a, req, old, true)
	return a, nil
}

// held tells the origin's client what need not be downloaded again.
func held(req *request, old *objects.Head) origin.Held {
	if req.head {
		return origin.Held{}
	}
	now := time.Now()
	unchanged := !old.Policy.Guessed && now.Sub(old.Born) < old.Policy.Own
	return origin.Held{
		Source: old.Source, Conditions: rules.Conditions(old.Header),
		Fresh: unchanged && !req.directives.Demanding() && req.maxAge() == 0,
	}
}

// freshened returns the old head as a 304 renews it, if it speaks of the same body.
func freshened(req *request, old *objects.Head, resp *origin.Response, asked time.Time) (*objects.Head, bool) {
	header, same := rules.Freshen(old.Header, resp.Header)
	if !same || resp.Source != old.Source {
		return nil, false
	}
	born := resp.Born(asked)
	if resp.Unasked {
		born = old.Born
	}
	resp.Status, resp.Header, resp.Length = old.Status, header, old.Length
	resp.Scope = max(resp.Scope, old.Scope)
	head := describe(req, resp, asked, born, false)
	head.Download = old.Download
	return head, true
}

// describe makes a head of an origin's response.
func describe(req *request, resp *origin.Response, asked, born time.Time, withCookie bool) *objects.Head {
	head := &objects.Head{
		Key: req.key, URL: req.url, Bodiless: req.head, Download: guid.ID{Hi: rand.Uint64(), Lo: rand.Uint64()}, Asker: req.asker(),
		Status: resp.Status, Header: resp.Header, Length: resp.Length, Scope: resp.Scope, Source: resp.Source,
		Circumstances: rules.Circumstances{
			Mirror: req.mirror, Package: req.kind != ecosystem.Unknown, Fixed: req.kind == ecosystem.Fixed, Login: req.site.HasLogin,
			Personal: withCookie, Unshared: isGatewayPage(req, resp.Status, resp.Header), Redirects: resp.Redirects,
		},
		Born: born, Checked: asked,
	}
	if head.Limit.Duration > 0 {
		head.Limit.Duration += asked.Sub(born) // a redirect's time runs from now, however old its target is
	}
	if req.head {
		head.Length, head.AskEach = 0, true
	}
	rules.AddVary(head.Header, resp.Vary)
	annotateImage(req.image, head)
	head.Judge()
	head.Variant = rules.Variant(head.Policy.Vary, req.header)
	if req.head && req.image.IsTag() && head.Policy.Vary == nil {
		head.Variant = rules.MediaType(head.Header)
	}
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

func withCookies(cookies http.Header, earlier []string) http.Header {
	if earlier == nil {
		return cookies
	}
	all := http.Header{}
	maps.Copy(all, cookies)
	all["Set-Cookie"] = append(earlier, all["Set-Cookie"]...)
	return all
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
	resume := c.resumer(req, a.head)
	if digest := digestOf(req.image, a.head); digest != "" {
		a.stream, a.arrived = origin.Verified(a.stream, digest), nil
		resume = func(int64, uint32) (io.ReadCloser, error) {
			return nil, errors.New("the cache ran out of room, and half a download cannot be checked")
		}
	}
	if c.erasesGoodCopy(req, a.head) {
		a.head.Unshared = true
		a.head.Judge()
		return
	}
	if req.head && req.image.IsTag() {
		old = nil // it may be the tag's other format
	}
	if a.head.Policy.Storable && a.arrived != nil {
		a.kept = c.store.Put(a.head, own, old, a.arrived)
	}
	if a.head.Policy.Storable && a.kept == nil {
		a.kept = c.store.Add(a.head, own, old, a.stream, resume)
	}
	if a.kept == nil && old != nil && !a.failed && a.head.Status < http.StatusMultipleChoices {
		c.store.Discard(old)
	}
}
