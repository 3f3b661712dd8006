package p2p

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/kringle/kringle/internal/wire"
)

// lobbySize bounds the connections that have yet to show a credential or a ticket.
const lobbySize = 256

// lobby holds those connections, oldest first. When it is full, the address
// that holds the most places loses one. So a flood pushes out only itself, and
// yet any number of peers can share an address.
type lobby struct {
	mu      sync.Mutex
	waiting []visitor
}

type visitor struct {
	conn net.Conn
	from netip.Prefix
}

func (b *lobby) enter(c net.Conn) {
	ip := ipOf(c.RemoteAddr())
	from, _ := ip.Prefix(min(64, ip.BitLen())) // One IPv6 machine has a whole /64.
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting = append(b.waiting, visitor{c, from}); len(b.waiting) <= lobbySize {
		return
	}
	places, most := map[netip.Prefix]int{}, 0
	for _, v := range b.waiting {
		places[v.from]++
		most = max(most, places[v.from])
	}
	i := slices.IndexFunc(b.waiting, func(v visitor) bool { return places[v.from] == most })
	b.waiting[i].conn.Close()
	b.waiting = slices.Delete(b.waiting, i, i+1)
}

func (b *lobby) leave(c net.Conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = slices.DeleteFunc(b.waiting, func(v visitor) bool { return v.conn == c })
}

func (t *Transport) accept(l net.Listener) {
	for {
		raw, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			t.complain("cannot accept connections", l.Addr().String(), err)
			sleep(t.ctx, 100*time.Millisecond)
			continue
		}
		t.lobby.enter(raw)
		t.spawn(func() {
			defer t.lobby.leave(raw)
			t.receiveVisitor(raw)
		})
	}
}

// receiveVisitor is the listener's half of the handshake.
func (t *Transport) receiveVisitor(raw net.Conn) {
	ctx, cancel := context.WithTimeout(t.ctx, handshakeTimeout)
	defer cancel()
	c, err := t.upgrader.upgrade(ctx, raw, forEither)
	if err != nil {
		return
	}
	var m wire.Message
	if err = c.say(t.hello()); err == nil {
		m, err = c.hear()
	}
	switch m := m.(type) {
	case *wire.Knock:
		err = t.admit(ctx, c, m)
	case *wire.Hello:
		c.hello = m
		if err = t.agree(c); err != nil {
			break
		}
		if t.lobby.leave(raw); c.streams == nil {
			t.adopt(c)
		} else {
			t.adoptSession(c)
		}
		return
	}
	t.explainFailure(c, err)
	c.close()
}
