package p2p

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/libp2p/go-libp2p/core/network"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

func (t *Transport) hello(c *connection) *wire.Hello {
	id := t.cfg.Identity
	h := &wire.Hello{
		Versions: wire.Spoken, Clock: time.Now().Unix(),
		Ring: id.Ring, Credential: id.Credential, Boot: t.boot, Machine: t.machine,
		Bans: t.bans.Digest(), Address: t.address.Load(),
		Observed: c.ends.RemoteMultiaddr().String(), Relays: t.relay != nil, Epochs: t.epochs.Public(),
	}
	if t.cfg.Host != nil {
		h.Binding = id.Key.Bind(c.ends.LocalPeer().String(), c.ends.RemotePeer().String())
	}
	return h
}

// proven returns the GUID whose key the other end holds, or zero.
func (c *connection) proven() guid.ID {
	if c.hello == nil || c.hello.Binding == nil {
		return guidOf(c.ends.RemotePeer())
	}
	if !trust.Bound(c.hello.Binding, c.ends.RemotePeer().String(), c.ends.LocalPeer().String()) {
		return guid.ID{}
	}
	return c.hello.Binding.Key.ID()
}

// onConnected shakes hands over each new lane, whoever has dialled it.
func (t *Transport) onConnected(_ network.Network, conn network.Conn) {
	if conn.As(new(*lane)) {
		t.spawnIfOpen(func() { _ = t.shakeHands(conn) })
	}
}

// onLinkStream answers a Host that has no lanes, or takes this one to have none.
func (t *Transport) onLinkStream(s network.Stream) {
	answer := func() {
		ctx, cancel := context.WithTimeout(t.ctx, handshakeTimeout)
		defer cancel()
		_ = t.greet(ctx, newConnection(ctx, s.Conn(), streamPipe{s}))
	}
	if s.Conn().As(new(*lane)) || !t.spawnIfOpen(answer) {
		_ = s.Reset()
	}
}

// shakeHands makes a connection of the swarm's carry the link to whoever is at its other end.
func (t *Transport) shakeHands(conn network.Conn) error {
	ctx, cancel := context.WithTimeout(t.ctx, handshakeTimeout)
	defer cancel()
	if l := (*lane)(nil); conn.As(&l) {
		l.handshake.Do(func() { l.failure = t.greet(ctx, newConnection(ctx, conn, l)) })
		return l.failure
	}
	s, err := conn.NewStream(ctx)
	if err != nil {
		return err
	}
	_ = s.SetProtocol(linkProtocol)
	c, err := selectLink(ctx, conn, s)
	if err != nil {
		return err
	}
	return t.greet(ctx, c)
}

// greet is the handshake, which is the same on both sides. It adopts c, or closes it.
func (t *Transport) greet(ctx context.Context, c *connection) error {
	began := time.Now()
	var m wire.Message
	err := c.say(t.hello(c))
	if err == nil {
		m, err = c.hear()
	}
	hello, isHello := m.(*wire.Hello)
	knock, isKnock := m.(*wire.Knock)
	switch {
	case err != nil:
	case isHello:
		c.hello = hello
		c.ID = c.proven()
		if err = t.agree(c); err == nil {
			t.incompatible.Remove(c.ID)
			c.took = time.Since(began)
			t.adopt(c)
			return nil
		}
	case isKnock && t.cfg.Identity.Role() == ring.Member:
		err = t.admit(ctx, c, knock)
	}
	if s, isStream := c.pipe.(streamPipe); isStream && m != nil {
		// A reset would overtake the last message.
		s.finish()
		_, _ = c.hear()
	}
	t.explainFailure(c, err)
	t.discard(c)
	return cmp.Or(err, errors.New("it has sent no hello"))
}

// agree ends a handshake: each side judges the other's hello.
func (t *Transport) agree(c *connection) error {
	ruling := t.judge(c)
	if ruling == wire.Accepted {
		// The other side may open streams as soon as it has the ruling.
		t.accept(c)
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

func (t *Transport) accept(c *connection) {
	if c.raw != nil {
		c.raw.admit()
	}
	t.host.ConnManager().Protect(c.ends.RemotePeer(), c.tag())
	t.mu.Lock()
	defer t.mu.Unlock()
	t.accepted[c.conn] = c
}

// discard closes a connection, and undoes accept.
func (t *Transport) discard(c *connection) {
	t.mu.Lock()
	current := t.accepted[c.conn] == c
	if current {
		delete(t.accepted, c.conn)
	}
	t.mu.Unlock()
	t.host.ConnManager().Unprotect(c.ends.RemotePeer(), c.tag())
	c.close()
	if current {
		c.resetStreams()
	}
}

// tag names a connection to the connection manager of a caller's Host.
func (c *connection) tag() string { return fmt.Sprintf("kringle %p", c) }
