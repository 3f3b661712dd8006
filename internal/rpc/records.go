package rpc

import (
	"crypto/tls"
	"net"
	"sync"
)

const (
	// recordSize is the most that one TLS record holds.
	recordSize = 16 << 10
	// batchSize is the most that goes out in one write.
	batchSize = 128 << 10
)

var batches = sync.Pool{New: func() any { return new(make([]byte, 0, batchSize+1<<10)) }}

// TLSConn is a TLS connection that writes many records at a time. Package tls makes a system
// call for each, which costs more than the encryption.
type TLSConn struct {
	*tls.Conn
	under *gatherer
}

// NewTLS returns a connection on raw. side is tls.Client or tls.Server.
func NewTLS(side func(net.Conn, *tls.Config) *tls.Conn, raw net.Conn, config *tls.Config) *TLSConn {
	under := &gatherer{Conn: raw}
	return &TLSConn{side(under, config), under}
}

// Write is for one goroutine at a time, once the handshake is done.
func (c *TLSConn) Write(p []byte) (n int, err error) {
	for len(p)-n > recordSize {
		piece := p[n:min(n+batchSize, len(p))]
		c.under.gather()
		_, err = c.Conn.Write(piece)
		if failure := c.under.flush(); err == nil {
			err = failure
		}
		if err != nil {
			return n, err
		}
		n += len(piece)
	}
	last, err := c.Conn.Write(p[n:])
	return n + last, err
}

// Close says no goodbye, which would wait behind a write that is stuck.
func (c *TLSConn) Close() error { return c.under.Close() }

// gatherer keeps back what is written between gather and flush.
type gatherer struct {
	net.Conn
	// mu is for the records that TLS writes in the course of a read.
	mu    sync.Mutex
	batch *[]byte
}

func (g *gatherer) gather() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.batch = batches.Get().(*[]byte)
}

func (g *gatherer) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.batch == nil {
		return g.Conn.Write(p)
	}
	*g.batch = append(*g.batch, p...)
	return len(p), nil
}

func (g *gatherer) flush() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, err := g.Conn.Write(*g.batch)
	*g.batch = (*g.batch)[:0]
	batches.Put(g.batch)
	g.batch = nil
	return err
}
