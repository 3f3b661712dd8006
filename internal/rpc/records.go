package rpc

import (
	"cmp"
	"crypto/tls"
	"net"
	"slices"
	"sync"
)

const (
	// recordSize is the most that one TLS record holds.
	recordSize = 16 << 10
	// A reader keeps a buffer of twice the largest record that it has seen. So a client, of
	// which a peer may have thousands, sends all but bulk data in shorter ones.
	shortRecord, bulk = 4000, 64 << 10
	// batchSize is the most that goes out in one write.
	batchSize = 128 << 10
)

var batches = sync.Pool{New: func() any { return new([]byte) }}

// TLSConn is a TLS connection that writes many records at a time. Package tls makes a system
// call for each, which costs more than the encryption.
type TLSConn struct {
	*tls.Conn
	under *gatherer
	// short is the size of the records of a write under bulk bytes.
	short int
}

// TLSClient is tls.Client.
func TLSClient(raw net.Conn, config *tls.Config) *TLSConn {
	under := &gatherer{Conn: raw}
	return &TLSConn{tls.Client(under, config), under, shortRecord}
}

// TLSServer is tls.Server.
func TLSServer(raw net.Conn, config *tls.Config) *TLSConn {
	under := &gatherer{Conn: raw}
	return &TLSConn{tls.Server(under, config), under, recordSize}
}

// Write is for one goroutine at a time, once the handshake is done.
func (c *TLSConn) Write(p []byte) (n int, err error) {
	if len(p) <= c.short {
		return c.Conn.Write(p)
	}
	record := recordSize
	if len(p) < bulk {
		record = c.short
	}
	for batch := range slices.Chunk(p, batchSize) {
		if err := c.writeBatch(batch, record); err != nil {
			return n, err
		}
		n += len(batch)
	}
	return n, nil
}

func (c *TLSConn) writeBatch(batch []byte, record int) (err error) {
	c.under.gather()
	defer func() { err = cmp.Or(c.under.flush(), err) }()
	for piece := range slices.Chunk(batch, record) {
		if _, err := c.Conn.Write(piece); err != nil {
			return err
		}
	}
	return nil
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
