package cache

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/kringle/kringle/cache/internal/ecosystem"
	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/cache/internal/rules"
	"github.com/kringle/kringle/ring"
)

// failure reports whether a response says that the origin, or the way to it, is
// in trouble. A 403 may be a firewall's or the origin's own word, so only the
// operator can tell.
func failure(req *request, resp *origin.Response) bool {
	refused := resp.Status == http.StatusForbidden && req.site.AlwaysStandIn
	return origin.Failed(resp.Status) || refused || isGatewayPage(req, resp.Status, resp.Header)
}

// isGatewayPage reports a web page in the place of a download. A digest is checked anyway.
func isGatewayPage(req *request, status int, h http.Header) bool {
	return status == http.StatusOK && req.kind.Download() && req.image.Kind == "" && rules.IsPage(h)
}

// inVain reports whether asking the origin brought nothing to serve.
func inVain(a *answer, err error) bool {
	switch {
	case err == nil:
		return a != nil && a.failed && !a.stale
	case errors.Is(err, errUnshared):
		return errors.Is(err, errOriginFailed)
	}
	return !errors.Is(err, errNotCached) && !errors.Is(err, context.Canceled)
}

// standsIn reports whether a copy may be served because the origin fails. What
// the origin did not call public goes only to those who asked in the same words.
func standsIn(req *request, head *objects.Head) bool {
	public := head.Policy.Explicit || head.Policy.Public || head.Fixed || head.Asker == req.asker()
	allowed := req.site.AlwaysStandIn || head.Policy.OnError(&req.directives, time.Since(head.Born))
	return public && allowed && !origin.Failed(head.Status)
}

// orStale returns the old copy in place of a failure, if it may stand in, and
// a otherwise. It closes the one that it does not return.
func orStale(req *request, old *objects.Reader, a *answer, err error) *answer {
	if old == nil {
		return a
	}
	if !inVain(a, err) || !standsIn(req, old.Head) {
		old.Close()
		return a
	}
	return standIn(stored(old), a)
}

// standIn puts a copy in the place of the origin's failure, which may be nil.
func standIn(held, failed *answer) *answer {
	held.forward, held.failed, held.stale, held.status = "stale", true, true, 0
	if failed != nil {
		held.status = failed.status
	}
	failed.close()
	return held
}

// lastResort looks for a copy under the other ways of asking for the same thing:
// by GET for a HEAD, without a login, through the proxy for a mirror and the
// reverse. It returns nil if the ring has none.
func (c *Cache) lastResort(ctx context.Context, req *request, head bool) *answer {
	private := req.private()
	if req.signed() || private && req.kind == ecosystem.Unknown && req.site.Tool == "" && !req.exact {
		return nil
	}
	last := *req
	last.lastResort, last.peek, last.directives.OnlyIfCached = true, head, true
	targets := []target{req.target}
	if !req.site.HasLogin {
		targets = append(targets, target{url: req.url, mirror: !req.mirror, site: c.unnamed})
	}
	for _, t := range targets {
		a, err := c.get(ctx, last.at(t))
		if err == nil && (a.head.Status == http.StatusOK || !private) {
			return a
		}
		a.close()
	}
	return nil
}

// erasesGoodCopy reports whether storing a response would put an error in the
// place of the last good answer.
func (c *Cache) erasesGoodCopy(req *request, head *objects.Head) bool {
	good := func(old *objects.Head) bool { return old.Status == http.StatusOK }
	switch {
	case isAbsent(head.Status):
		// That is an answer, unless the registry merely lacks the format that this client accepts.
		return (req.image.IsTag() || c.isPinned(head)) && c.store.Holds(head.Key, good)
	case head.Status >= http.StatusBadRequest:
		return c.store.Holds(head.Key, func(old *objects.Head) bool { return old.Status < http.StatusBadRequest || isAbsent(old.Status) })
	case req.kind == ecosystem.Unknown:
		return false
	case rules.IsRedirect(head.Status):
		return head.Policy.AskEach && c.store.Holds(head.Key, good) // a gateway's, to its page
	}
	return rules.IsPage(head.Header) && !head.Policy.Explicit && c.store.Holds(head.Key, func(old *objects.Head) bool {
		return good(old) && !rules.IsPage(old.Header) && (head.Policy.Vary == nil || head.Replaces(old))
	})
}

func isAbsent(status int) bool { return status == http.StatusNotFound || status == http.StatusGone }

const silenceTopic = "cache/silence"

// announceSilence spares a job the wait at each of its files' homes in turn.
func (c *Cache) announceSilence(ctx context.Context, host string) {
	if c.ring.Role() == ring.Member {
		_, _, _ = c.ring.Ask(ctx, silenceTopic, []byte(host)) // who is missed finds out for itself
	}
}

func (c *Cache) answerSilence(_ context.Context, host []byte) []byte {
	c.origins.Doubt(string(host))
	return nil
}
