package p2p

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// rivalTimeout is how long a peer's earlier run has to show that it is alive.
const rivalTimeout = 2 * time.Second

// rejection is this peer's ruling against another.
type rejection wire.Ruling

func (r rejection) Error() string { return explain(wire.Ruling(r)) }

func (t *Transport) judge(c *connection) wire.Ruling {
	h := c.hello
	switch {
	case h.Ring != t.cfg.Identity.Ring:
		return wire.OtherRing
	case !trust.Vouches(h.Ring, c.ID, h.Credential):
		return wire.Forged
	}
	// A peer that was down may learn only now of the epoch that has admitted the other.
	t.mergeEpochs(&wire.Epochs{Heads: h.Epochs.Heads})
	switch {
	case t.shutOut(c):
		return wire.ShutOut
	case c.ID == t.self || t.rivalAnswers(c):
		return wire.SecondCopy
	}
	c.Role = h.Credential.Role
	// A port forward makes any caller's address look local, so the hosts' names must match too.
	from := c.remoteIP()
	c.Local = h.Machine == t.machine && from.IsValid() && (from.IsLoopback() || from == ipOf(c.ends.LocalMultiaddr()))
	if c.Role != ring.Member {
		t.mu.Lock()
		defer t.mu.Unlock()
		if _, guests := t.countLinks(); guests >= maxGuests {
			return wire.NotNow
		}
	}
	return wire.Accepted
}

// rivalAnswers reports whether another run of c's peer is linked, and alive.
func (t *Transport) rivalAnswers(c *connection) bool {
	t.mu.Lock()
	l := t.openLink(c.ID)
	if l == nil || l.conn.hello.Boot == c.hello.Boot {
		t.mu.Unlock()
		return false
	}
	t.mu.Unlock()
	ctx, cancel := context.WithTimeout(t.ctx, rivalTimeout)
	defer cancel()
	return t.echoes(ctx, l)
}

// echoes reports whether an open link answers a pulse before ctx ends.
func (t *Transport) echoes(ctx context.Context, l *link) bool {
	t.mu.Lock()
	if l.answered == nil {
		l.answered = make(chan struct{})
	}
	answered := l.answered
	t.tell(l, &wire.Pulse{Answer: true})
	t.mu.Unlock()
	select {
	case <-answered:
		return true
	case <-l.ctx.Done():
	case <-ctx.Done():
	}
	return false
}

func (t *Transport) onPulse(l *link, m *wire.Pulse) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if m.Answer {
		t.tell(l, &wire.Pulse{Echo: true})
	} else if m.Echo && l.answered != nil {
		close(l.answered)
		l.answered = nil
	}
}

// obey stops this peer if a member has ruled so. A guest's word does not count.
func (t *Transport) obey(c *connection, r wire.Ruling) {
	switch {
	case c.Role != ring.Member || t.bans.Evicted(c.ID):
	case r == wire.ShutOut:
		_, _ = t.bans.Add(wire.Ban{Kind: wire.BanPeer, Subject: t.self})
		t.handler.Refused(t.ownBan())
	case r == wire.SecondCopy:
		t.handler.Refused(ErrClone)
	}
}

func (t *Transport) noteAddress(c *connection) {
	a := c.hello.Address
	if a == nil || c.Role != ring.Member || a.Key.ID() != c.ID {
		return
	}
	old := t.book.get(c.ID).record
	t.book.learn(a, true)
	if old != nil && old.Serial >= a.Serial && old.Signature != a.Signature {
		// Its folder was restored. It must outdo the record that others still hold.
		c.forgotten = old
	}
	if c.conn != nil {
		t.book.setGood(c.ID, c.goodAddress(a))
	}
}

// goodAddress returns the address that will most likely lead to c's peer again.
func (c *connection) goodAddress(a *wire.Address) string {
	if c.way == ring.Relayed {
		return ""
	}
	if c.dialled() {
		return c.ends.RemoteMultiaddr().String()
	}
	for _, multiaddr := range directAddresses(a) {
		if e, _ := parseEndpoint(multiaddr); e.ip() == c.remoteIP() {
			return multiaddr
		}
	}
	return ""
}

// explainFailure logs the failures that an operator can do something about.
func (t *Transport) explainFailure(c *connection, err error) {
	outdated := errors.As(err, new(versionError))
	if !outdated && !errors.As(err, new(rejection)) && !errors.As(err, new(refusal)) {
		return
	}
	who := fmt.Sprintf("%s at %s", c.proven().Short(), c.remoteIP())
	t.complain("no link", who, err)
	// Strangers and joiners are no part of the ring's health.
	if outdated && t.book.get(c.proven()).record != nil {
		t.incompatible.Add(c.proven(), fmt.Sprintf("%s: %v", who, err))
	}
}

// Incompatible describes the members whose last hello had no wire version in common with this peer.
func (t *Transport) Incompatible() map[guid.ID]string {
	texts := map[guid.ID]string{}
	for _, peer := range t.incompatible.Keys() {
		if text, ok := t.incompatible.Peek(peer); ok && !t.bans.Evicted(peer) {
			texts[peer] = text
		}
	}
	return texts
}
