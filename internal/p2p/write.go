package p2p

import (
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
	lane, isLane := l.conn.pipe.(*lane)
	if !isLane || !lane.reserve() {
		return false
	}
	p := l.pages[0]
	l.pages[0], l.pages, l.queued, l.writing = nil, l.pages[:0], 0, true
	t.mu.Unlock()
	done := lane.offer(p)
	t.load.bytesSent.Add(uint64(p.Len()))
	freePage(p)
	t.mu.Lock()
	l.writing = false
	return done && len(l.pages) == 0 && !l.parting
}

func freePage(p *codec.Page) {
	p.Cut(codec.Mark{})
	pages.Put(p)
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
		c, batch, size, parting := l.conn, l.pages, l.queued, l.parting
		l.pages, l.writing = nil, true
		t.mu.Unlock()

		if err := c.send(batch); err != nil {
			c.cut()
		}
		t.load.bytesSent.Add(uint64(size))
		for _, p := range batch {
			freePage(p)
		}
		if parting {
			c.finish()
			return
		}
		t.mu.Lock()
		l.queued, l.writing = l.queued-size, false
		t.mu.Unlock()
	}
}
