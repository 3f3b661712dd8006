package p2p

import (
	"slices"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

const (
	// crossing is how soon after a link opens a second connection counts as the
	// other side's own dial. A later one means that it has given up on the first.
	crossing  = 3 * time.Second
	maxSpares = 4
)

// adopt makes an accepted connection carry the link to its peer.
func (t *Transport) adopt(c *connection) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A ban may have come since the hello was judged.
	if t.closed || t.shutOut(c) {
		go t.discard(c)
		return
	}
	if _, isLane := c.pipe.(*lane); isLane {
		c.raw.gather()
	}
	l := t.links[c.ID]
	if l != nil && l.conn != nil && !t.adoptAnother(l, c) {
		t.drop(l)
		l = nil
	}
	if l == nil {
		l = t.newLink(c.ID)
	}
	if l.conn == nil {
		t.bringUp(l, c)
	}
	c.tie(l.ctx)
	t.spawn(func() { t.read(l, c) })
	if l.conn == c {
		t.startReachCheck(l, c)
	}
}

// adoptAnother adds a connection to an open link, unless that link is out of date.
func (t *Transport) adoptAnother(l *link, c *connection) bool {
	switch {
	case l.conn.hello.Boot != c.hello.Boot || len(l.spares) == maxSpares:
		return false
	case l.conn.way == ring.Relayed && c.way != ring.Relayed:
		if l.punching {
			c.way = ring.Punched
			t.book.setGood(l.peer, "") // The hole closes with the connection.
		}
		l.spares = append(l.spares, l.conn)
		l.conn, l.opened = c, time.Now()
		return true
	case time.Since(l.opened) < crossing:
		l.spares = append(l.spares, c)
		return true
	}
	return false
}

func (t *Transport) bringUp(l *link, c *connection) {
	l.conn, l.opened = c, time.Now()
	l.stopDialling()
	t.spawn(func() { t.write(l) })
	if t.cfg.Identity.Role() == ring.Member && c.hello.Bans != t.bans.Digest() {
		t.enqueue(l, &wire.Bans{List: t.bans.List()})
	}
	t.shareEpochs(l)
	if t.cfg.Identity.Role() == ring.Member {
		t.enqueue(l, &wire.Name{Text: t.cfg.Name})
	}
	if c.forgotten != nil {
		t.enqueue(l, c.forgotten)
	}
	for _, relay := range t.relayRecords() {
		t.enqueue(l, relay)
	}
	l.signal()
	if c.way == ring.Relayed && c.Role == ring.Member {
		t.spawn(func() { t.goDirect(l, c) })
	}
}

// lose takes a connection that has ended out of its link.
func (t *Transport) lose(l *link, c *connection) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l.conn == c {
		t.drop(l)
	}
	l.spares = slices.DeleteFunc(l.spares, func(spare *connection) bool { return spare == c })
}
