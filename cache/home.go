package cache

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/ring"
)

// serveStream answers another peer's questions, one after another.
func (c *Cache) serveStream(caller ring.Caller, stream ring.Stream) {
	if !c.begin() {
		return
	}
	defer c.work.Done()
	in, out := newFrameReader(stream, c.patience), newFrameWriter(stream, writeTimeout)
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	defer context.AfterFunc(ctx, in.abort)()
	var asked atomic.Bool
	go beat(ctx, min(c.patience/5, time.Second), cancel, out, asked.Load)
	for {
		var q question
		if in.message(time.Now().Add(10*c.patience), &q) != nil {
			return
		}
		asked.Store(true)
		v := visit{Cache: c, caller: caller, q: &q, out: out, start: time.Now()}
		v.serve(ctx)
		asked.Store(false)
	}
}

// beat shows life while that is wanted, and ends ctx if the other side has gone.
func beat(ctx context.Context, interval time.Duration, cancel func(), out *frameWriter, wanted func() bool) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if wanted() && out.write(frameBeat, nil, true) != nil {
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

func (v *visit) serve(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	v.ctx = ctx
	switch q, member := v.q, v.caller.Role == ring.Member; {
	case q.verb == verbDrop:
		v.dropAsHome(ctx, q.key, q.held)
		v.say(&reply{verdict: declined})
	case q.verb == verbOffer && member && v.takeOffer(ctx, v.caller.ID, q):
		v.say(&reply{verdict: taken})
	case q.verb == verbCopy && member:
		v.send(nil, v.offered(v.caller, q))
	case q.verb == verbGet || q.verb == verbPeek:
		v.answer()
	default:
		v.say(&reply{verdict: declined})
	}
}

// talking is false once the home is stopping: it just falls silent, and the asker
// goes on elsewhere. A stop may reach the download before it reaches v.ctx.
func (v *visit) talking() bool { return v.Cache.ctx.Err() == nil && v.ctx.Err() == nil }

func (v *visit) say(r *reply) {
	if v.talking() {
		_ = v.out.message(r, true) // the asker has gone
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
	if v.q.guessed && !v.isHome(req.key) {
		v.say(&reply{verdict: elsewhere})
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
	r := reply{verdict: withBody, head: a.head, cookies: a.cookies, story: a.story, whole: a.whole()}
	if r.whole {
		r.size = a.kept.Length()
	}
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
	bodiless := r.verdict == sameBody || v.q.peek
	if v.out.message(r, !r.whole || bodiless) != nil || bodiless {
		return 0
	}
	var err error
	if r.whole {
		sent, err = a.kept.Send(bodyWriter{v.out, false})
	} else {
		sent, err = pump(bodyWriter{v.out, true}, a.body(v.ctx))
	}
	// If these fail, the asker has gone.
	if err == nil {
		_ = v.out.write(frameEnd, nil, true)
	} else if v.talking() {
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
