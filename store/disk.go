// Package store is what a peer keeps on disk: one append-only log that all its
// arcs share, and their applied state, in Badger and in files that it lists. Disk is
// the boundary between the two and the protocol code, so the simulator can put a disk
// that forgets unsynced writes in a Folder's place.
package store

import (
	"errors"
	"fmt"
)

// ErrDamaged reports stored bytes that fail their checksum.
var ErrDamaged = errors.New("stored data is damaged")

// ErrDamagedTable is an ErrDamaged that leaves open whether the key exists. It
// ends the Disk: no later read succeeds, and no write finishes.
var ErrDamagedTable = fmt.Errorf("%w: the tables cannot be trusted", ErrDamaged)

const (
	// HeadSize is how much of a large value a read of its head returns at least.
	HeadSize = 128
	// SmallSize is the size of the largest value that always lies with its key, where
	// compactions and new bundles write each of its bytes ten times or more.
	SmallSize = 2 << 10
	// quickSize is the size of the largest value that a Quick read takes from a file.
	quickSize = 128 << 10
	// inlineLimit is the size of the largest value that may go into Badger.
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
	// Quick is Whole, but Head for a value that would hold up the event loop for longer than its head.
	Quick
	Whole
)

// WholeIf returns Whole or Head.
func WholeIf(whole bool) Depth {
	if whole {
		return Whole
	}
	return Head
}

// View is the state at one moment. It may be read off the event loop.
type View interface {
	// Scan visits the keys in [from, to) in order, until visit returns false. It
	// fails rather than skip a key, or show an older value.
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
	// Room is about how many more bytes fit before that. It is 0 when Full.
	Room() int64

	// Replay hands over, once, the bytes that the log held at opening, in runs
	// of whole appends.
	Replay() [][]byte
	// Append adds bytes, which must not change, to the log. Appends finish in order.
	Append(parts []Part, done func())
	// Rotate makes later appends go to a new segment of the log.
	Rotate()
	// Trim drops all segments but the newest.
	Trim()

	// Commit changes the state atomically, whatever the batch's size. Commits finish in order.
	Commit(b *Batch, done func())
	// Get reads the state, with or without the commits under way. It fails rather
	// than miss a key, or return an older value.
	Get(key string, depth Depth) (Value, error)
	// View holds the state, with or without the commits under way.
	View() View

	// Background runs work off the event loop, and then done on it.
	Background(work, done func())
}
