package scribe

import "time"

// A peer keeps recent batches for children that lag, that lost some, or that come
// from a parent that died. Past these bounds such a child gets a gap.
const (
	logAge         = 15 * time.Second
	channelLogSize = 16 << 20
	allLogsSize    = 64 << 20
)

// log is a channel's recent batches, numbered from floor on.
type log struct {
	floor   uint64
	entries []entry
	bytes   int
}

type entry struct {
	batch *batch
	size  int
	added time.Duration
}

func (l *log) next() uint64 { return l.floor + uint64(len(l.entries)) }

func (l *log) at(seq uint64) entry { return l.entries[seq-l.floor] }

func (l *log) add(b *batch, now time.Duration) (size int) {
	size = b.size()
	l.entries = append(l.entries, entry{b, size, now})
	l.bytes += size
	return size
}

func (l *log) dropFirst() (size int) {
	size = l.entries[0].size
	l.entries[0] = entry{}
	l.entries = l.entries[1:]
	l.floor++
	l.bytes -= size
	return size
}

func (c *channel) trimLog() {
	for len(c.log.entries) > 0 {
		if c.log.bytes <= channelLogSize && c.logBytes <= allLogsSize && c.since(c.log.entries[0].added) <= logAge {
			return
		}
		c.logBytes -= c.log.dropFirst()
	}
}

func (c *channel) clearLog() {
	c.logBytes -= c.log.bytes
	c.log = log{}
}
