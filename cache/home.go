package cache

import (
	"context"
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
	go c.beat(ctx, cancel, out)
	// A home that is stopping just falls silent, and the asker goes on elsewhere.
	// A stop may reach the download before it reaches ctx, so c.ctx is asked too.
	talking := func() bool { return c.ctx.Err() == nil && ctx.Err() == nil }

	a := c.answerPeer(ctx, caller, &q)
	if a == nil {
		if talking() {
			_ = out.write(frameMessage, codec.Append(nil, &reply{verdict: declined}), true)
		}
		return
	}
	defer a.close()
	r := reply{withBody, a.head, a.cookies, a.story}
	if a.head.Download == q.have {
		r.verdict = sameBody
	}
	// Guests come and go, so the ring's figures count their requests here.
	counted := caller.Role != ring.Member
	if a.tier.isHit() {
		a.tier = fromPeer
	}
	if counted {
		c.count(a)
	}
	whole := a.whole()
	if out.write(frameMessage, codec.Append(nil, &r), !whole || r.verdict == sameBody) != nil || r.verdict == sameBody {
		return
	}
	sent, cut := out.copy(a.body(ctx), whole)
	if counted {
		c.countBytes(a, sent)
	}
	if cut != nil && talking() {
		_ = out.write(frameCut, nil, true)
	}
}

// beat shows life until ctx ends, and ends it if the asker has gone.
func (c *Cache) beat(ctx context.Context, cancel func(), out *frameWriter) {
	ticker := time.NewTicker(min(c.patience/5, time.Second))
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

// answerPeer returns nil to decline. It trusts nothing in the question: the key
// follows from the URL, and the clearance from where the caller is.
func (c *Cache) answerPeer(ctx context.Context, caller ring.Caller, q *question) *answer {
	if q.verb == verbDrop {
		c.dropAsHome(ctx, q.key, q.held)
		return nil
	}
	if u, err := url.Parse(q.url); err != nil || !fetchable(u) {
		return nil
	}
	if !caller.Local {
		q.clearance = origin.Public
	}
	req := newRequest(q.url, q.mirror, q.header, q.clearance)
	if req.private() {
		return nil
	}
	req = req.shared()
	if q.verb == verbPeek {
		found, _ := c.store.Find(req.key, req.suits)
		if found == nil {
			return nil
		}
		if caller.Role == ring.Member {
			c.store.Claim(found, false)
		}
		return stored(found)
	}
	req.atHome, req.adopts = true, true
	if caller.Role != ring.Member {
		req.disarm()
	}
	a, err := c.get(ctx, req)
	if err != nil {
		// The asker may reach an origin that we cannot, and gets the reason first hand.
		c.log.Debug("declining to fetch for a peer", "peer", caller.ID.Short(), "error", err)
	}
	return a
}
