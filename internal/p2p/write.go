package p2p

import (
	"slices"
	"time"

	"github.com/kringle/kringle/internal/codec"
)

const (
	// writeTimeout ends a link whose peer talks but does not read.
	writeTimeout = time.Minute
	// partTimeout is how long a parting link waits for its peer to close.
	partTimeout = time.Second
	// Flush itself writes up to directBytes to each of directLinks links, which is
	// quicker than waking their writers. More is better done on other cores.
	directBytes = 8 << 10
	directLinks = 4
)

// Flush sends off what Send has queued. It never blocks.
func (t *Transport) Flush() {
	t.mu.Lock()
	defer t.mu.Unlock()
	var direct [directLinks]*link
	n := 0
	for _, l := range t.unflushed {
		if l.listed = false; n < directLinks && l.queued <= directBytes {
			direct[n], n = l, n+1
		} else {
			l.signal()
		}
	}
	clear(t.unflushed)
	t.unflushed = t.unflushed[:0]
	for _, l := range direct[:n] {
		if !t.writeDirectly(l) {
			l.signal()
		}
	}
}

// writeDirectly reports whether it has left nothing for the link's writer to do.
// It lets go of mu while it writes.
func (t *Transport) writeDirectly(l *link) bool {
	if l.conn == nil || l.writing || len(l.pages) != 1 || l.queued > directBytes {
		return false
	}
	p := l.pages[0]
	l.pages[0], l.pages, l.queued, l.writing = nil, l.pages[:0], 0, true
	t.mu.Unlock()
	done := t.seal(l.conn, p) == nil && l.conn.raw.offer()
	t.mu.Lock()
	l.writing = false
	return done && len(l.pages) == 0 && !l.parting
}

// seal encrypts a page into the socket's buffer, and frees it.
func (t *Transport) seal(c *connection, p *codec.Page) (err error) {
	write := func(data []byte) {
		if err == nil {
			var n int
			n, err = c.first.Write(data)
			t.load.bytesSent.Add(uint64(n))
		}
	}
	for data, large := range p.Pieces() {
		if !large {
			write(data)
			continue
		}
		for piece := range slices.Chunk(data, pageSize) {
			// The socket's buffer stays small enough for the processor's cache.
			if write(piece); err == nil {
				err = c.raw.release()
			}
		}
	}
	if err != nil {
		c.cut()
	}
	p.Cut(codec.Mark{})
	pages.Put(p)
	return err
}

// write is a link's writer. Whatever gathers during one write goes out in the next.
func (t *Transport) write(l *link) {
	for {
		select {
		case <-l.wake:
		case <-l.ctx.Done():
			return
		}
		t.mu.Lock()
		if l.writing {
			t.mu.Unlock()
			continue // Flush wakes this writer again if it must.
		}
		batch, size, parting := l.pages, l.queued, l.parting
		l.pages, l.writing = nil, true
		t.mu.Unlock()

		err := l.conn.raw.release()
		for i := 0; i < len(batch) && err == nil; i++ {
			if err = t.seal(l.conn, batch[i]); err == nil {
				err = l.conn.raw.release()
			}
		}
		if err != nil {
			l.conn.cut()
			return
		}
		if parting {
			l.conn.finish()
			return
		}
		t.mu.Lock()
		l.queued, l.writing = l.queued-size, false
		t.mu.Unlock()
	}
}

// finish lets the peer close first. Closing with unread input would reset the
// connection, and could take the last message with it.
func (c *connection) finish() {
	_ = c.first.SetReadDeadline(time.Now().Add(partTimeout))
	if half, ok := c.raw.Conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}
