package p2p

import (
	"slices"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// The patrol counts rounds and not time, so that a pause of this process never
// looks like another's silence.
const (
	round = time.Second
	// silentRounds is how long a peer may leave messages unanswered. TCP alone
	// would take minutes to give up, and as long to notice a healed partition.
	silentRounds = 6
	// idleRounds is how long a link must be unused before MaxLinks may close it.
	idleRounds = 2
	// keepAliveRounds is how long a link that something depends on may be quiet
	// before it is tested. That also keeps a NAT from forgetting it.
	keepAliveRounds = 3
	// relayRounds spaces the tries to find another relay.
	relayRounds = 5
	// addressRounds spaces the looks at the machine's own addresses.
	addressRounds = 10
	// hibernation is a jump of the wall clock after which each link must answer
	// within wakeRounds. The machine may have slept and be on another network, or
	// its clock may just have been set.
	wakeRounds  = 2
	hibernation = 30 * time.Second
)

// vitals is what the patrol knows of a link.
type vitals struct {
	// used says that a message was sent in this round.
	used bool
	// unanswered counts the rounds since the first message that no byte has followed.
	unanswered int
	idle       int
	// quiet counts the rounds since the last byte came.
	quiet int
}

func (t *Transport) patrol() {
	ticker := time.NewTicker(round)
	defer ticker.Stop()
	last := time.Now().Round(0)
	for n := 1; ; n++ {
		select {
		case <-ticker.C:
		case <-t.ctx.Done():
			return
		}
		now := time.Now().Round(0) // Unlike the monotonic clock, this one runs during sleep.
		t.inspect(now.Sub(last) > hibernation)
		last = now
		t.judgeReach()
		if n%relayRounds == 0 {
			t.seekRelay()
		}
		if n%addressRounds == 0 {
			t.publish(0)
		}
		if t.book.due(n) {
			if err := t.book.save(); err != nil {
				t.complain("cannot save other peers' addresses", t.cfg.Dir, err)
			}
		}
	}
}

// inspect is one round of the patrol.
func (t *Transport) inspect(slept bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var spare []*link
	for _, l := range t.links {
		switch {
		case l.conn == nil:
		case slept:
			l.heard.Store(false)
			l.unanswered = silentRounds - wakeRounds
			t.tell(l, &wire.Pulse{Answer: true})
		case !t.alive(l):
			t.drop(l)
			// A Host of the caller's would offer the dead connection again.
			go l.conn.conn.Close()
		case l.idle >= idleRounds && !t.protected[l.peer] && !t.depended(l):
			spare = append(spare, l)
		}
		l.retireRelayed()
	}
	if excess := len(t.links) - t.cfg.MaxLinks; excess > 0 {
		slices.SortFunc(spare, func(a, b *link) int { return b.idle - a.idle })
		for _, l := range spare[:min(excess, len(spare))] {
			t.part(l, &wire.Hangup{})
		}
	}
}

// depended reports whether a link carries streams, or leads to or from a relay.
func (t *Transport) depended(l *link) bool {
	if l.relays || slices.ContainsFunc(l.connections(), (*connection).busy) {
		return true
	}
	a := t.book.get(l.peer).record
	return a != nil && slices.Contains(relaysOf(a), t.self)
}

// retireRelayed closes the relayed connections of a link that has become direct,
// once their streams have ended.
func (l *link) retireRelayed() {
	if len(l.spares) == 0 || l.conn.way == ring.Relayed || time.Since(l.opened) < crossing {
		return
	}
	l.spares = slices.DeleteFunc(l.spares, func(c *connection) bool {
		done := c.way == ring.Relayed && !c.busy()
		if done {
			go c.finish()
		}
		return done
	})
}

// alive updates a link's vitals, and answers a peer that has had no answer.
func (t *Transport) alive(l *link) bool {
	used, heard, owed := l.used, l.heard.Swap(false), l.owed.Swap(false)
	l.used = false
	if owed && !used {
		t.tell(l, &wire.Pulse{})
	}
	if l.idle++; used || owed {
		l.idle = 0
	}
	l.quiet++
	if heard {
		l.quiet = 0
	}
	if l.quiet > 0 && l.quiet%keepAliveRounds == 0 && (t.hidden || l.conn.way != ring.Direct || t.depended(l)) {
		t.tell(l, &wire.Pulse{Answer: true})
		used = true
	}
	if heard {
		l.unanswered = 0
	} else if used || l.unanswered > 0 {
		// Both sides may have spoken in one round, and so owe each other nothing.
		if l.unanswered++; l.unanswered == 2 {
			t.tell(l, &wire.Pulse{Answer: true})
		}
	}
	return l.unanswered < silentRounds
}
