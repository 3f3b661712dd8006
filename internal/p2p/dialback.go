package p2p

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/kringle/kringle/ring"
)

// A member that has dialled another asks it to dial back. One that cannot is on
// the far side of a NAT or a firewall, which makes it just the relay to have. No
// address needs to be known as public for this, so it works in any network.
const (
	dialBackService = "kringle/dial-back"
	// dialBackWait, and a few round trips, is when a member takes a relay without
	// waiting for the answer. A firewall gives none, so a "no" takes seconds.
	dialBackWait = 250 * time.Millisecond
	// recheckRounds spaces the questions to a member that could not dial back.
	recheckRounds = 60
)

// dialBack tells a member whether its addresses lead to it from here.
func (t *Transport) dialBack(from ring.Caller, s ring.Stream) {
	ctx, cancel := context.WithTimeout(t.ctx, connectTimeout+handshakeTimeout)
	defer cancel()
	var found byte
	if a := t.book.get(from.ID).record; a != nil && t.visitor.finds(ctx, from.ID, directAddresses(a)) {
		found = 1
	}
	_, _ = s.Write([]byte{found})
}

// askDialBack returns whether l's peer can dial this one. No answer counts as no.
func (t *Transport) askDialBack(l *link) <-chan bool {
	answer := make(chan bool, 1)
	t.spawn(func() {
		var found [1]byte
		if s, err := t.Open(l.ctx, l.peer, dialBackService); err == nil {
			_, _ = io.ReadFull(s, found[:])
			s.Close()
		}
		answer <- found[0] == 1
	})
	return answer
}

// startReachCheck finds out whether the member at the end of a new connection can dial this one.
func (t *Transport) startReachCheck(l *link, c *connection) {
	switch {
	case t.cfg.Identity.Role() != ring.Member || c.Role != ring.Member || c.way != ring.Direct:
		return
	case !c.dialled():
		t.checked = true
		return
	case c.Local && len(t.cfg.Listeners.announce) == 0:
		return
	}
	wait := dialBackWait + 4*c.took
	if t.hidden {
		wait = 0
	}
	l.verdict = awaited
	// A peer that has just started is not ready until it knows.
	if !t.checked && len(t.relayRecords()) == 0 {
		t.unreachable.Store(true)
	}
	t.spawn(func() { t.checkReach(l, c, wait) })
}

// checkReach keeps l's peer as a relay for as long as it cannot dial this one.
func (t *Transport) checkReach(l *link, c *connection, wait time.Duration) {
	defer t.setVerdict(l, dialable)
	for {
		asked := directAddresses(t.address.Load())
		answer := t.askDialBack(l)
		var found bool
		select {
		case found = <-answer:
		case <-time.After(wait):
			t.reserve(l, c)
			found = <-answer
		}
		if found || l.ctx.Err() != nil {
			return
		}
		t.reserve(l, c)
		t.setVerdict(l, undialable)
		for range recheckRounds {
			if !sleep(l.ctx, round) {
				return
			}
			// Another relay may have gone.
			t.reserve(l, c)
			if !slices.Equal(asked, directAddresses(t.address.Load())) {
				break
			}
		}
	}
}
