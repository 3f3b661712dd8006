package machine

import (
	"fmt"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// snapshotState is all of a snapshot but its records.
type snapshotState struct {
	header  Header
	retries *retries
}

func (s *snapshotState) Code(c *codec.Codec) { field.Code(c, s) }

func (s *snapshotState) Fields(c *codec.Codec) {
	field.Group(c, 1, &s.header)
	field.Packed(c, 2, func() { s.retries.Code(c) })
}

// Snapshot is a machine at one moment. It may be read on another goroutine, and must
// be closed.
type Snapshot struct {
	// State is all but the records.
	State []byte
	Size  Size

	view      store.View
	region    Region
	pageBytes int
	next      name
}

// Snapshot holds the machine as it is now.
func (m *Machine) Snapshot() *Snapshot {
	region := m.Region()
	return &Snapshot{
		State: codec.Append(nil, &snapshotState{m.header, &m.retries}), Size: m.header.Size,
		view: m.config.Store.View(), region: region, pageBytes: m.config.PageBytes, next: region.first(wire.Users),
	}
}

// Page returns the next records, and whether they are the last.
func (s *Snapshot) Page() (pairs []wire.Pair, last bool, err error) {
	room := s.pageBytes
	last = true
	err = s.region.walk(s.view, s.next, store.Whole, func(n name, v store.Value) bool {
		if room <= 0 || len(pairs) == wire.MaxPage {
			s.next, last = n, false
			return false
		}
		room -= len(n.key) + v.Size + recordOverhead
		pairs = append(pairs, wire.Pair{Table: n.table, Position: n.position, Key: n.key, Record: v.Data})
		return true
	})
	return pairs, last, err
}

// Close lets the store free what only the snapshot still needs.
func (s *Snapshot) Close() { s.view.Close() }

// Restore builds a machine from another's snapshot.
type Restore struct {
	machine *Machine
	// names wait until they are many. They come in no order, and the store takes them
	// several times as fast if each part of the index gets more than a few.
	names     []string
	nameBytes int
}

const restoredNameBytes = 2 << 20

// NewRestore fills a region that holds nothing yet.
func NewRestore(config *Config, into Region) *Restore {
	return &Restore{machine: New(config, into.Arc, Header{Space: into.Space, Named: true})}
}

// Add stores one record.
func (r *Restore) Add(p wire.Pair) error {
	m := r.machine
	rec, err := parseRecord(store.Value{Data: p.Record, Size: len(p.Record)})
	if err != nil || !rec.exists() || p.Table >= wire.Tables || !m.arc.Contains(p.Position) || len(p.Key) > kv.MaxKey {
		return fmt.Errorf("a record of the snapshot: %w", codec.ErrMalformed)
	}
	n := name{table: p.Table, position: p.Position, key: p.Key}
	m.config.Store.Put(m.header.Space.recordKey(n), p.Record)
	m.indexExpiry(n, rec.expires)
	if n.table == wire.Users {
		r.names = append(r.names, m.header.Space.nameKey(n.key))
		r.nameBytes += len(n.key) + recordOverhead
	}
	if r.nameBytes >= restoredNameBytes {
		r.storeNames()
	}
	m.header.Size.add(n, rec.size)
	return nil
}

func (r *Restore) storeNames() {
	for _, key := range r.names {
		r.machine.config.Store.Put(key, present)
	}
	r.names, r.nameBytes = r.names[:0], 0
}

// Size is that of the records so far.
func (r *Restore) Size() Size { return r.machine.header.Size }

// Finish takes the snapshot's State, once all its records are added.
func (r *Restore) Finish(state []byte) (*Machine, error) {
	m := r.machine
	s := snapshotState{retries: &m.retries}
	if err := codec.Decode(state, &s); err != nil {
		return nil, err
	}
	if s.header.Level > m.config.Supports {
		return nil, fmt.Errorf("a snapshot of feature level %d: %w", s.header.Level, ErrUnsupported)
	}
	r.storeNames()
	s.header.Space, s.header.Size, s.header.Named = m.header.Space, m.header.Size, m.header.Named
	m.header = s.header
	m.history.floor = m.header.Version
	return m, nil
}
