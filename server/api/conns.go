package api

import (
	"container/list"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/internal/p2p/quiet"
	"github.com/kringle/kringle/internal/rpc"
)

type connKey struct{}

// listener admits connections to the table.
type listener struct {
	net.Listener
	server *Server
	// plain allows connections without TLS.
	plain bool
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		raw, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		c := &conn{Conn: quiet.Conn(raw), from: l}
		c.client.Drop = func() { c.Close() }
		if l.server.conns.admit(c) {
			return c, nil
		}
		raw.Close()
	}
}

// conn is a client's connection. Its first byte tells whether it speaks TLS,
// and no write to it waits for ever.
type conn struct {
	net.Conn
	from *listener
	// stream carries the client's bytes, in the clear.
	stream io.ReadWriter
	client budget.Client
	// The table's lock guards these.
	list  *list.List
	place *list.Element
	// requests counts those under way, of which HTTP/2 has many.
	requests int
}

const (
	tlsHandshake = 0x16
	tlsOnly      = "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\nBeyond loopback this API speaks only TLS: use https://.\n"
)

func (c *conn) Read(p []byte) (int, error) {
	if c.stream != nil {
		return c.stream.Read(p)
	}
	c.stream = c.Conn
	n, err := c.Conn.Read(p)
	switch {
	case n > 0 && p[0] == tlsHandshake:
		_ = c.SetWriteDeadline(time.Now().Add(c.from.server.limits.Stall))
		c.stream = rpc.TLSServer(&replay{c.Conn, append([]byte(nil), p[:n]...)}, c.from.server.tls)
		return c.stream.Read(p)
	case n > 0 && !c.from.plain:
		_, _ = c.Write([]byte(tlsOnly))
		c.Close()
		return 0, io.EOF
	}
	return n, err
}

func (c *conn) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var m int
		_ = c.SetWriteDeadline(time.Now().Add(c.from.server.limits.Stall))
		c.client.Begin()
		m, err = c.stream.Write(p[n:min(n+256<<10, len(p))])
		c.client.End(m)
		n += m
	}
	return n, err
}

func (c *conn) Close() error {
	c.from.server.conns.remove(c)
	return nil
}

// replay is a connection from which the first bytes were read already.
type replay struct {
	net.Conn
	first []byte
}

func (r *replay) Read(p []byte) (int, error) {
	if len(r.first) == 0 {
		return r.Conn.Read(p)
	}
	n := copy(p, r.first)
	r.first = r.first[n:]
	return n, nil
}

// connTable bounds the open connections. Each is in one list, the oldest first.
type connTable struct {
	mu    sync.Mutex
	limit int
	// strangers have never shown the token, and the busy are being served.
	strangers, idle, busy list.List
	// streams counts the busy ones that carry a stream, which have a limit of their own.
	streams atomic.Int64
}

// admit makes room for c if it can, at the cost of a stranger or else an idler.
func (t *connTable) admit(c *conn) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	open := t.strangers.Len() + t.idle.Len() + t.busy.Len()
	granted := open < t.limit+int(t.streams.Load()) && budget.API.Take()
	if !granted {
		// A few strangers are just clients that connected a moment ago.
		victims := &t.strangers
		if t.strangers.Len() <= open/8 && t.idle.Len() > 0 {
			victims = &t.idle
		}
		if victims.Len() == 0 {
			return false
		}
		budget.API.Add(1) // It takes the victim's descriptor.
		t.drop(victims.Front())
	}
	c.list, c.place = &t.strangers, t.strangers.PushBack(c)
	return true
}

// use counts the start of a request, or with -1 its end. A connection that has one under
// way is not dropped for another.
func (t *connTable) use(c *conn, requests int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c.requests += requests
	if c.list == nil {
		return
	}
	c.list.Remove(c.place)
	c.list = &t.idle
	if c.requests > 0 {
		c.list = &t.busy
	}
	c.place = c.list.PushBack(c)
}

func (t *connTable) remove(c *conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.list != nil {
		t.drop(c.place)
	}
}

func (t *connTable) drop(place *list.Element) {
	c := place.Value.(*conn)
	c.list.Remove(place)
	c.list = nil
	c.Conn.Close()
	budget.API.Release()
}

func (t *connTable) closeStrangers() { t.closeLists(&t.strangers) }

func (t *connTable) closeAll() { t.closeLists(&t.strangers, &t.idle, &t.busy) }

func (t *connTable) closeLists(lists ...*list.List) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range lists {
		for l.Len() > 0 {
			t.drop(l.Front())
		}
	}
}
