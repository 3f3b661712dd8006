package cache

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/kringle/kringle/cache/internal/origin"
)

// express serves a connection for as long as it asks for plain hits, and leaves
// it to net/http at the first request that is anything else, unread. A server
// copies and sorts the headers of each response, which costs more than all of
// the cache's own work for a small object.
type express struct {
	net.Listener
	door *door
	read func(*http.Request) (*request, error)
	rest chan accepted
}

type accepted struct {
	conn net.Conn
	err  error
}

// Accept returns the connections that are left to net/http.
func (e *express) Accept() (net.Conn, error) {
	select {
	case next := <-e.rest:
		return next.conn, next.err
	case <-e.door.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (e *express) leave(conn net.Conn, err error) {
	select {
	case e.rest <- accepted{conn, err}:
	case <-e.door.ctx.Done():
		if conn != nil {
			conn.Close()
		}
	}
}

func (e *express) run() {
	defer e.Close()
	defer context.AfterFunc(e.door.ctx, func() { e.Close() })()
	for e.door.ctx.Err() == nil {
		conn, err := e.Listener.Accept()
		if tcp, ok := conn.(*net.TCPConn); ok {
			e.door.work.Go(func() { e.serve(tcp) })
		} else if e.leave(conn, err); errors.Is(err, net.ErrClosed) { // net/http paces the retries
			return
		}
	}
}

func (e *express) serve(conn *net.TCPConn) {
	defer context.AfterFunc(e.door.ctx, func() { conn.Close() })()
	in, remote := bufio.NewReader(conn), conn.RemoteAddr().String()
	var arrived bytes.Reader
	parser := bufio.NewReader(&arrived)
	var out []byte
	for {
		_ = conn.SetReadDeadline(time.Now().Add(idleTimeout))
		if _, err := in.Peek(1); err != nil {
			break
		}
		// Parse a view of what has come, so that nothing is consumed yet.
		waiting, _ := in.Peek(in.Buffered())
		arrived.Reset(waiting)
		parser.Reset(&arrived)
		var a *answer
		if r, err := http.ReadRequest(parser); err == nil {
			r.RemoteAddr = remote
			a = e.plainHit(r)
		}
		if a == nil {
			_ = conn.SetReadDeadline(time.Time{})
			e.leave(&rewound{conn, conn, waiting}, nil)
			return
		}
		_, _ = in.Discard(len(waiting) - arrived.Len() - parser.Buffered())
		e.door.count(a)
		out = e.appendHead(out[:0], a)
		sent, err := a.kept.Send(conn, out)
		e.door.countBytes(a, sent)
		if a.close(); err != nil {
			break
		}
	}
	conn.Close()
}

// plainHit returns the answer to an anonymous, unconditional GET if it is a
// whole 200 that goes out unchanged, and otherwise nil.
func (e *express) plainHit(r *http.Request) *answer {
	if r.Method != http.MethodGet || r.Proto != "HTTP/1.1" || r.Host == "" || r.Close || r.ContentLength != 0 {
		return nil
	}
	for name := range r.Header {
		if !origin.Plain(name) && name != "Connection" && name != "Proxy-Connection" {
			return nil
		}
	}
	req, err := e.read(r)
	if err != nil || req.directives.NoStore || req.private() {
		return nil
	}
	arrived := time.Now()
	found, _ := e.door.store.Find(req.key, req.suits)
	if found == nil {
		return nil
	}
	a, head := stored(found), found.Head
	if head.Status != http.StatusOK || !a.whole() || req.directives.MaxStale.Set || !current(req, found, arrived) ||
		head.Header["Location"] != nil || head.Header["Link"] != nil || e.door.rewrites(r, req, head) {
		a.close()
		return nil
	}
	return a
}

func (e *express) appendHead(out []byte, a *answer) []byte {
	out = append(append(out, "HTTP/1.1 200 OK\r\n"...), a.head.Lines()...)
	out = append(append(out, "Via: "...), e.door.via[0]...)
	out = append(append(out, "\r\nCache-Status: "...), a.cacheStatus()[0]...)
	out = strconv.AppendInt(append(out, "\r\nAge: "...), a.head.Age(), 10)
	out = strconv.AppendInt(append(out, "\r\nContent-Length: "...), a.kept.Length(), 10)
	return append(out, "\r\n\r\n"...)
}

// rewound is a connection with the bytes that were peeked at put back.
type rewound struct {
	net.Conn
	tcp    *net.TCPConn
	peeked []byte
}

func (c *rewound) Read(p []byte) (int, error) {
	if len(c.peeked) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.peeked)
	c.peeked = c.peeked[n:]
	return n, nil
}

func (c *rewound) CloseWrite() error { return c.tcp.CloseWrite() }
