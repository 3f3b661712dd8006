// Package store is what a peer keeps on disk: one append-only log that all its
// arcs share, and their applied state in Badger. Disk is the boundary between
// the two and the protocol code, so the simulator can put a disk that forgets
// unsynced writes in a Folder's place.
package store

import (
	"errors"
	"fmt"

	"github.com/tidwall/btree"
)

// ErrDamaged reports stored bytes that fail their checksum.
var ErrDamaged = errors.New("stored data is damaged")

// ErrDamagedTable is an ErrDamaged that leaves open whether the key exists.
var ErrDamagedTable = fmt.Errorf("%w: a table cannot be read", ErrDamaged)

const (
	// HeadSize is how much of a large value a read of its head returns at least.
	HeadSize = 128
	// inlineLimit is the size of the largest value that goes into Badger.
	inlineLimit = 32 << 10
)

// Value is a stored value, or the head of one.
type Value struct {
	// Data is nil if the key is absent.
	Data []byte
	// Size is the length of the whole value.
	Size int
}

// Depth says how much of a value a read needs.
type Depth uint8

// A head is cheap to read however large the value is.
const (
	KeyOnly Depth = iota
	Head
	Whole
)

// WholeIf returns Whole or Head.
func WholeIf(whole bool) Depth {
	if whole {
		return Whole
	}
	return Head
}

// Batch is a set of changes to the state. A nil value deletes its key.
type Batch = btree.Map[string, []byte]

// View is the state at one moment. It may be read off the event loop.
type View interface {
	// Scan visits the keys in [from, to) in order, until visit returns false.
	Scan(from, to string, depth Depth, visit func(key string, v Value) bool) error
	Close()
}

// Disk is a peer's storage. Its methods never wait for a write. Every done
// function runs later, on the event loop, and only once the write is synced.
type Disk interface {
	// Life changes whenever the disk may have forgotten something synced.
	Life() uint64
	// Full reports that there is no room for more data.
	Full() bool

	// Replay hands over, once, the bytes that the log held at opening, in runs
	// of whole appends.
	Replay() [][]byte
	// Append adds data to the log and takes it over. Appends finish in order.
	Append(data []byte, done func())
	// Rotate makes later appends go to a new segment of the log.
	Rotate()
	// Trim drops all segments but the newest.
	Trim()

	// Commit changes the state atomically. Commits finish in order.
	Commit(b *Batch, done func())
	// Get reads the state, with or without the commits under way.
	Get(key string, depth Depth) (Value, error)
	// View holds the state, with or without the commits under way.
	View() View

	// Background runs work off the event loop, and then done on it.
	Background(work, done func())
}
