// Package machine is an arc's replicated state machine: its records, what each
// operation does to them, retried writes, expiry and the history for watchers.
//
// It knows no peer, leader, timer or clock. What Apply does depends on the log alone,
// so replicas that apply the same entries hold the same records. The transcripts in
// testdata/ show each operation, and are the place to start reading.
package machine

import (
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// Store holds the records of all machines on one peer. A write shows at once.
type Store interface {
	Get(key string, depth store.Depth) (store.Value, error)
	Put(key string, value []byte)
	PutLogged(key string, header, body []byte, in store.Part)
	Delete(key string)
	View() store.View
}

// Config is what the machines of one peer share.
type Config struct {
	Store Store
	// Supports is the highest level that this peer applies.
	Supports wire.Level
	// Retries is how many writes an arc remembers. It decides results, so it must be
	// the same on all peers.
	Retries int
	// PageBytes is the size of a page of a scan or a snapshot.
	PageBytes int

	// spare is room for the changes of one entry.
	spare []change
	gate  Gate
}

// Header is all of a machine but its records and its memory of retries. It must reach
// the disk in the same commit as those.
type Header struct {
	// These three are the same on all replicas.
	Level wire.Level
	// Version is that of the latest change.
	Version kv.Version
	// Horizon is the version of the newest abort of a transaction that has been forgotten.
	Horizon kv.Version

	// Dependents is false only if the arc has never held a record with a TTL or a manifest.
	// Then nothing depends on what a put replaces.
	Dependents bool
	Space      Space
	Size       Size
	// Named says that the index of names has all of users' keys.
	Named   bool
	Watched Watched
}

// Fields implements field.Lister.
func (h *Header) Fields(c *codec.Codec) {
	field.Uint(c, 1, &h.Level)
	field.Uint(c, 2, &h.Version)
	field.Bool(c, 3, &h.Dependents)
	field.Uint(c, 4, &h.Space)
	field.Int(c, 5, &h.Size.Records)
	field.Int(c, 6, &h.Size.Bytes)
	field.Bool(c, 7, &h.Size.Estimated)
	field.Int(c, 8, &h.Size.Unfinished)
	field.Uint(c, 9, &h.Horizon)
	field.Bool(c, 16, &h.Named)
	field.Group(c, 20, &h.Watched)
}

// Machine is one replica's state. Only one goroutine may call it.
type Machine struct {
	config  *Config
	arc     wire.Arc
	header  Header
	retries retries
	history history
	expiry  expiry
	// unfinished holds intents and decisions, with the heads of large values.
	unfinished map[name]record
	prepared   []prepared
	// miscounts counts the writes that replaced a record of unknown size.
	miscounts int
}

// New returns the machine whose records are in the header's space.
func New(config *Config, arc wire.Arc, header Header) *Machine {
	return &Machine{config: config, arc: arc, header: header, history: history{floor: header.Version}}
}

// Found returns an empty machine at the highest level that this peer supports.
func Found(config *Config, arc wire.Arc, space Space, generation uint32) *Machine {
	header := Header{Level: config.Supports, Version: firstVersion(generation), Space: space, Named: true}
	if generation > 0 {
		header.Horizon = header.Version // An abort may be among what was lost.
	}
	return New(config, arc, header)
}

// firstVersion puts the generation above the counter, so that no version repeats after
// a recovery has lost writes. The counter lasts 10 years at 25,000 writes a second.
func firstVersion(generation uint32) kv.Version {
	return kv.Version(generation)<<wire.GenerationShift + 1
}

// Header returns the header as it is now.
func (m *Machine) Header() Header { return m.header }

// Region returns where the records are.
func (m *Machine) Region() Region { return Region{m.header.Space, m.arc} }

// Retries returns the memory of retries, to save it or to load it.
func (m *Machine) Retries() codec.Coder { return &m.retries }

// Split returns the machines of the arc's halves, and ends m. No record moves.
func (m *Machine) Split() [2]*Machine {
	halves := m.arc.Halves()
	return [2]*Machine{m.part(halves[0]), m.part(halves[1])}
}

// part inherits the version and all retries, because a write that the whole has made
// may be retried in any part.
func (m *Machine) part(arc wire.Arc) *Machine {
	header := m.header
	halvings := arc.Bits - m.arc.Bits
	header.Size.Records >>= halvings
	header.Size.Bytes >>= halvings
	header.Size.Estimated = header.Size.Estimated || halvings > 0
	return &Machine{config: m.config, arc: arc, header: header, retries: m.retries.clone(), history: m.history.within(arc)}
}

// Job is work that reads many bytes. It sees the records as they were when it was
// made. The caller must call both functions, once each and in order.
type Job[T any] struct {
	// Run may be called on another goroutine, while the machine goes on.
	Run    func()
	Finish func() (T, error)
}

// newJob makes a job whose result needs no more work on the machine's goroutine.
func newJob[T any](view store.View, run func(store.View) (T, error)) Job[T] {
	var result T
	var err error
	return Job[T]{
		Run: func() {
			defer view.Close()
			result, err = run(view)
		},
		Finish: func() (T, error) { return result, err },
	}
}
