package p2p

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// rivalTimeout is how long a peer's earlier run has to show that it is alive.
const rivalTimeout = 2 * time.Second

func (t *Transport) hello() *wire.Hello {
	id := t.cfg.Identity
	return &wire.Hello{
		Versions: wire.Spoken, Clock: time.Now().Unix(),
		Ring: id.Ring, Credential: id.Credential, Boot: t.boot, Machine: t.machine,
		Bans: t.bans.Digest(), Address: t.address.Load(),
	}
}

// greet is the dialler's half of the handshake. It closes c if that fails.
func (t *Transport) greet(c *connection) error {
	err := c.say(t.hello())
	if err == nil {
		c.hello, err = expect[*wire.Hello](c)
	}
	if err == nil {
		err = t.agree(c)
	}
	if err != nil {
		t.explainFailure(c, err)
		c.close()
	}
	return err
}

// agree ends a handshake: each side judges the other's hello.
func (t *Transport) agree(c *connection) error {
	ruling := t.judge(c)
	if ruling == wire.Accepted {
		c.raw.left.Store(1 << 62)
	}
	if err := c.say(&wire.Judgement{Ruling: ruling}); err != nil {
		return err
	}
	// Read even after a refusal, or closing could reset the connection under it.
	_, err := expect[*wire.Judgement](c)
	if ruling != wire.Accepted {
		return rejection(ruling)
	}
	if r := refusal(0); errors.As(err, &r) {
		t.obey(c, wire.Ruling(r))
	}
	if err == nil {
		t.noteAddress(c)
	}
	return err
}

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
	case t.bans.ShutOut(c.ID, h.Credential):
		return wire.ShutOut
	case c.ID == t.self || t.rivalAnswers(c):
		return wire.SecondCopy
	}
	c.Role = h.Credential.Role
	// A port forward makes any caller's address look local, so the hosts' names must match too.
	from := ipOf(c.raw.RemoteAddr())
	c.Local = h.Machine == t.machine && (from.IsLoopback() || from == ipOf(c.raw.LocalAddr()))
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
	case <-time.After(rivalTimeout):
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
	from := ipOf(c.raw.RemoteAddr())
	for _, multiaddr := range a.Multiaddrs {
		if e, _ := parseEndpoint(multiaddr); e.ip() == from {
			t.book.amend(c.ID, func(e *entry) { e.good = multiaddr })
			return
		}
	}
}

// explainFailure logs the failures that an operator can do something about.
func (t *Transport) explainFailure(c *connection, err error) {
	if errors.As(err, new(versionError)) || errors.As(err, new(rejection)) || errors.As(err, new(refusal)) {
		t.complain("no link", fmt.Sprintf("%s at %s", c.ID.Short(), ipOf(c.raw.RemoteAddr())), err)
	}
}

// CheckAlone returns ErrClone if a peer with this identity answers at the
// addresses that the folder last had. Call it before listening.
func CheckAlone(ctx context.Context, dir string, id *trust.Identity, dial Dialer) error {
	own := openBook(dir, slog.New(slog.DiscardHandler)).get(id.ID()).record
	if own == nil {
		return nil
	}
	u, err := newUpgrader(trust.NewKey(), dial)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	c, err := race(ctx, own.Multiaddrs, func(ctx context.Context, multiaddr string) (*connection, error) {
		c, err := u.connect(ctx, multiaddr, forLink)
		if err == nil && c.ID != id.ID() {
			c.close()
			return nil, errors.New("another peer")
		}
		return c, err
	})
	if err != nil {
		return nil
	}
	c.close()
	return ErrClone
}
