package arc

import "time"

// waveGap is the longest that reads wait for the wave before them.
const waveGap = time.Millisecond

// pace gathers the work of all arcs into waves. While one is under way, the next
// grows, so that under load many requests share each packet and each sync. A lone
// request never waits.
type pace struct {
	// asking says that reads have gone out for confirmation, and none has come back.
	asking, asked bool
	timed         bool
	// Leaders wait here with reads, and with writes.
	readers, writers []*leadership
}

// mayWrite holds proposals back while a sync is under way, which they would have
// to wait for in any case. Other arcs' leaders can keep a slow disk busy for good,
// so no write is held for more than two ticks, and none that fills an entry alone.
func (l *leadership) mayWrite() bool {
	if first := l.writes[0]; len(l.h.journal.syncing) == 0 || opBytes(&first.Op) > maxEntryBytes || l.h.steady-first.arrived >= 2*tick {
		return true
	}
	if p := &l.h.pace; !l.waitsToWrite {
		l.waitsToWrite, p.writers = true, append(p.writers, l)
	}
	return false
}

func (h *Host) releaseWriters() {
	for _, l := range h.pace.writers {
		l.waitsToWrite = false
		l.touch()
	}
	clear(h.pace.writers)
	h.pace.writers = h.pace.writers[:0]
}

func (l *leadership) mayAsk() bool {
	h, p := l.h, &l.h.pace
	if !p.asking || len(l.followers) == 0 {
		p.asked = p.asked || len(l.followers) > 0
		return true
	}
	if !l.waitsToAsk {
		l.waitsToAsk, p.readers = true, append(p.readers, l)
	}
	if !p.timed {
		p.timed = true
		h.env.After(waveGap, func() {
			p.timed = false
			h.releaseReaders()
		})
	}
	return false
}

func (h *Host) releaseReaders() {
	p := &h.pace
	for _, l := range p.readers {
		l.waitsToAsk = false
		l.touch()
	}
	clear(p.readers)
	p.readers, p.asking = p.readers[:0], false
}

// endWave ends a Flush.
func (p *pace) endWave() { p.asking, p.asked = p.asking || p.asked, false }
