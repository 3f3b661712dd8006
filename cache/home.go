package cache

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/ring"
)

// serveStream answers another peer's question.
func (c *Cache) serveStream(caller ring.Caller, stream ring.Stream) {
	if !c.begin() {
		return
	}
	defer c.work.Done()
	in, out := newFrameReader(stream, c.patience), newFrameWriter(stream)
	defer context.AfterFunc(c.ctx, in.abort)()
	var q question
	if in.message(time.Now().Add(10*c.patience), &q) != nil {
		return
	}
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	go beat(ctx, min(c.patience/5, time.Second), cancel, out)
	v := visit{Cache: c, ctx: ctx, caller: caller, q: &q, out: out, start: time.Now()}
	member := caller.Role == ring.Member
	switch {
	case q.verb == verbDrop:
		c.dropAsHome(ctx, q.key, q.held)
		v.say(&reply{verdict: declined})
	case q.verb == verbOffer && member && c.takeOffer(ctx, caller.ID, &q):
		v.say(&reply{verdict: taken})
	case q.verb == verbCopy && member:
		v.send(nil, c.offered(caller, &q))
	case q.verb == verbGet || q.verb == verbPeek:
		v.answer()
	default:
		v.say(&reply{verdict: declined})
	}
}

// beat shows life until ctx ends, and ends it if the other side has gone.
func beat(ctx context.Context, interval time.Duration, cancel func(), out *frameWriter) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if out.write(frameBeat, nil, true) != nil {
				cancel()
			}
		case <-ctx.Done():
			return
		}
	}
}

// visit is another peer's question, while it is being answered.
type visit struct {
	*Cache
	ctx    context.Context
	caller ring.Caller
	q      *question
	out    *frameWriter
	start  time.Time
}

// talking is false once the home is stopping: it just falls silent, and the asker
// goes on elsewhere. A stop may reach the download before it reaches v.ctx.
func (v *visit) talking() bool { return v.Cache.ctx.Err() == nil && v.ctx.Err() == nil }

func (v *visit) say(r *reply) {
	if v.talking() {
		_ = v.out.write(frameMessage, codec.Append(nil, r), true) // the asker has gone
	}
}

func (v *visit) answer() {
	req, err := v.request()
	if err != nil {
		v.say(&reply{verdict: declined, reason: err.Error()})
		return
	}
	if v.q.verb == verbPeek {
		v.send(nil, v.peek(req))
		return
	}
	req.atHome, req.adopts = true, true
	if v.caller.Role != ring.Member {
		req.disarm()
	}
	var endInterim func()
	req.interim, endInterim = untilEnded(func(status int, header http.Header) {
		v.say(&reply{verdict: interim, cookies: header, story: story{status: status}})
	})
	a, err := v.get(v.ctx, req)
	endInterim()
	if err == nil {
		v.send(req, a)
		return
	}
	// The asker may reach an origin that we cannot, and gets the reason first hand.
	refused := &reply{verdict: declined, silent: errors.Is(err, origin.ErrSilent)}
	if errors.Is(err, origin.ErrOutOfScope) {
		refused.reason = "the origin has a loopback or private address, which its home does not lend; a mirror for the ring lends a private one"
	} else if req.site.needsMember() {
		refused.reason = err.Error()
	}
	v.say(refused)
}

// request trusts nothing in the question: the key follows from the URL, the
// clearance from where the caller is, and a mirror's login from its role.
func (v *visit) request() (*request, error) {
	q := v.q
	u, err := url.Parse(q.url)
	if err != nil || !fetchable(u) {
		return nil, errors.New("the URL is malformed")
	}
	s := v.siteFor(u)
	if s == nil {
		return nil, errors.New("the member knows no such mirror for this peer; see `peer mirror list`")
	}
	if !v.caller.Local {
		q.clearance = origin.Public
	}
	req := newRequest(target{url: q.url, mirror: q.mirror, site: s, head: q.head}, q.header, q.clearance)
	if req.private() {
		return nil, errUnshared
	}
	req.lastResort, req.alone = q.lastResort, q.alone
	req.directives.OnlyIfCached = req.directives.OnlyIfCached || q.onlyIfCached || q.lastResort
	return req.shared(), nil
}

func (v *visit) siteFor(u *url.URL) *site {
	switch {
	case v.q.site != "":
		s := v.findSite(v.ctx, v.q.site)
		if s == nil || !v.q.mirror || !s.opensTo(v.caller.Role) || !origin.Below(u, s.hosts()) {
			return nil
		}
		return s
	case !v.q.mirror:
		return v.proxied
	}
	for _, p := range v.ownPorts() {
		if origin.Below(u, p.site.hosts()) {
			return p.site
		}
	}
	return v.unnamed
}

// peek returns this peer's copy, fresh or not, or nil.
func (v *visit) peek(req *request) *answer {
	found, _ := v.copyFor(req)
	if found == nil {
		return nil
	}
	if v.caller.Role == ring.Member {
		v.store.Claim(found, false)
	}
	return stored(found)
}

// send writes an answer and closes it, or declines if it is nil. req is nil
// where no client stands behind the question.
func (v *visit) send(req *request, a *answer) {
	if a == nil {
		v.say(&reply{verdict: declined})
		return
	}
	defer a.close()
	r := reply{verdict: withBody, head: a.head, cookies: a.cookies, story: a.story}
	if a.head.Download == v.q.have && v.q.verb != verbCopy {
		r.verdict = sameBody
	}
	if a.tier.isHit() {
		a.tier = fromPeer
	}
	// Guests come and go, so the ring's figures count their requests here.
	counted := req != nil && v.caller.Role != ring.Member
	if counted {
		req.site.counters.count(a)
	}
	sent := v.sendBody(&r, a)
	if counted {
		req.site.counters.countBytes(a, sent)
		v.requests.add(v.entry(req, a, sent))
	}
}

func (v *visit) sendBody(r *reply, a *answer) (sent int64) {
	whole, bodiless := a.whole(), r.verdict == sameBody || v.q.peek
	if v.out.write(frameMessage, codec.Append(nil, r), !whole || bodiless) != nil || bodiless {
		return 0
	}
	sent, cut := v.out.copy(a.body(v.ctx), whole)
	if cut != nil && v.talking() {
		_ = v.out.write(frameCut, nil, true)
	}
	return sent
}

func (v *visit) entry(req *request, a *answer, sent int64) Entry {
	method := http.MethodGet
	if req.head || v.q.peek {
		method = http.MethodHead
	}
	return Entry{
		Time: v.start, Client: "guest " + v.caller.ID.Short(), Mirror: req.site.counters.label, Method: method, URL: req.url,
		Status: a.head.Status, Outcome: a.outcome(), Bytes: sent, Duration: time.Since(v.start), Why: why(req, a),
	}
}
