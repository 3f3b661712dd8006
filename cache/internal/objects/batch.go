package objects

import (
	"bufio"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	pool "github.com/libp2p/go-buffer-pool"
)

const (
	// MaxWhole is the largest body that Put takes.
	MaxWhole = 256 << 10
	// A pack is written once it has packSize bytes, or is packDelay old.
	packSize  = 1 << 20
	packDelay = 50 * time.Millisecond
	// maxUnwritten bounds the bodies that wait for a slow disk.
	maxUnwritten = 16 << 20
)

var packWriters = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, writeSize) }}

// NewBody returns room for Put's body. Such bodies are reused, or collecting them
// would take a fifth of the time.
func NewBody(size int64) []byte { return pool.Get(int(size) + 1)[:size] }

// batch is the entries of the next pack. It holds each of them.
type batch struct {
	entries []*entry
	charge  int64
	// spare is Spare's answer when the batch began.
	spare int64
	full  chan struct{}
}

// Put is Add for a small body that has arrived whole, and takes it over. It is written
// a moment later, with others. Put returns nil if it has no room, in memory or on disk.
func (s *Store) Put(head *Head, own bool, replaces *Reader, body []byte) *Reader {
	e := &entry{head: head, own: own, whole: true, packed: true, holders: 1, body: body, charge: footprint(int64(len(body)))}
	e.progress.state.add(body)
	e.progress.state.done = true
	if replaces != nil {
		e.replaces = replaces.entry
	}
	s.mu.Lock()
	defer s.unlock()
	spare := s.spareForBatch()
	if s.wasPurged(head) || s.unwritten > maxUnwritten || !s.makeRoom(e.charge, spare) {
		return nil
	}
	s.list(e)
	s.complete(e)
	e.replaces = nil
	s.promised += e.charge
	s.unwritten += e.charge
	s.enlist(e, spare)
	return s.reader(e, head)
}

// spareForBatch asks the disk once for each batch, without the lock.
func (s *Store) spareForBatch() int64 {
	if s.batch != nil {
		return s.batch.spare
	}
	s.mu.Unlock()
	defer s.mu.Lock()
	return s.Spare()
}

func (s *Store) enlist(e *entry, spare int64) {
	b := s.batch
	if b == nil {
		b = &batch{spare: spare, full: make(chan struct{})}
		s.batch = b
		s.fills.Go(func() { s.write(b) })
	}
	b.entries = append(b.entries, e)
	b.charge += e.charge
	if b.charge >= packSize || !makesHoles || s.holeless.Load() {
		s.batch = nil
		close(b.full)
	}
}

// write makes a pack of a batch, once that is full or old.
func (s *Store) write(b *batch) {
	select {
	case <-b.full:
	case <-time.After(packDelay):
	}
	s.mu.Lock()
	if s.batch == b {
		s.batch = nil
	}
	records := make([]record, len(b.entries))
	for i, e := range b.entries {
		records[i] = e.record()
	}
	s.unlock()

	extents, err := s.writePack(b.entries, records)
	if err != nil {
		s.Logger.Warn("cannot cache an object", "error", err)
	}
	var updated []*entry
	s.mu.Lock()
	s.promised -= b.charge
	s.unwritten -= b.charge
	for i, e := range b.entries {
		if err != nil {
			s.drop(e)
			continue
		}
		e.extent = extents[i]
		if e.head != records[i].head {
			updated = append(updated, e)
		}
	}
	s.unlock()
	for _, e := range updated {
		s.save(e)
	}
	for _, e := range b.entries {
		s.release(e)
	}
}

func (s *Store) writePack(entries []*entry, records []record) ([]extent, error) {
	p := &pack{name: randomName(), live: len(entries)}
	p.path = filepath.Join(s.dir, p.name+packSuffix)
	file, err := s.create(p.path)
	if err != nil {
		return nil, err
	}
	out := packWriters.Get().(*bufio.Writer)
	defer packWriters.Put(out)
	out.Reset(file)
	extents := make([]extent, len(entries))
	var encoded, front []byte
	var at int64
	for i, e := range entries {
		encoded = records[i].encode(encoded)
		body := int64(len(e.body))
		size := wholeBlocks(prefixSize + int64(len(encoded)) + headSlack + body)
		extents[i] = extent{p, at, size - body, size}
		at += size
		front = extents[i].appendFront(front[:0], encoded)
		_, _ = out.Write(front) // Flush repeats the error
		_, _ = out.Write(e.body)
	}
	err = errors.Join(out.Flush(), file.Close())
	if err != nil {
		_ = os.Remove(p.path)
	}
	return extents, err
}
