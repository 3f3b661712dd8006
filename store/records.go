package store

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// Keys of the store's own sort before all of its user's.
const (
	// commitKey holds, big-endian, the commit's number, the count and the sum of its
	// digest, and the segment and offset of the log's end. Formats 1 and 2 have only the number.
	commitKey  = "\x00commit"
	lifeKey    = "\x00life"
	paddingKey = "\x00padding"
	// listingPrefix precedes the start of a page, in the key of its bundle's listing.
	listingPrefix = "\x00page"
	firstUserKey  = "\x01"
)

// records is the state: Badger, and the files of bundles and of large values beside it.
// Each commit has a number, which is its Badger timestamp.
type records struct {
	*engine
	blobs       *blobs
	bundleFiles bundleFiles
	bundleAbove int64
	// scarce says that the disk is full, so bundles are written anew only to free room.
	scarce  atomic.Bool
	cache   cache
	bundles bundleCache
	misses  misses
	// gets counts them, so that upkeep can wait for a pause.
	gets atomic.Uint64
	// logEnd is how far the log is synced.
	logEnd *atomic.Pointer[position]
	// These are held for each commit, and for each sweep.
	writing, sweeping sync.Mutex

	mu      sync.Mutex
	latest  *index
	views   map[*index]int
	garbage garbage
	added   int64 // bytes in files, since the opening
}

// garbage is the bytes of Badger's records that died since the last compaction
// of our own, and the part of them that was deleted rather than replaced.
type garbage struct{ dead, deleted int64 }

// openRecords opens a state that has passed its inspection.
func openRecords(at site, l *log, found *inspection, bundleAbove int64) (*records, error) {
	e, err := openEngine(at, memtable)
	if err != nil {
		return nil, err
	}
	r := &records{engine: e, blobs: l.blobs, logEnd: &l.end, latest: found.index, views: map[*index]int{}}
	r.bundleAbove, r.bundleFiles = bundleAbove, bundleFiles{blobs: l.blobs, open: map[byte]*bundleFile{}}
	r.blobs.live.change(found.files, 0)
	r.garbage = garbage{found.dead, found.dead}
	if len(found.undo) == 0 {
		return r, nil
	}
	next := found.index.next()
	next.commit = found.newest + 1
	if err := r.publish(found.undo, next); err != nil {
		_ = e.close() // the first error is the one to report
		return nil, err
	}
	return r, nil
}

// verify checks the checksums of all tables and bundles, and every live record against the index.
func (r *records) verify(stop <-chan struct{}) error {
	if err := r.verifyTables(); err != nil {
		return err
	}
	r.blobs.open.Purge() // A file that is open would hide its own loss.
	v := r.view(true)
	defer v.Close()
	return v.walk("", afterAll, func(_, _ []byte) bool { return !closed(stop) })
}

func (r *records) verifyTables() (err error) {
	defer r.catch(&err, debug.SetPanicOnFault(true))
	if r.db.VerifyChecksum() != nil {
		return r.condemn(fmt.Errorf("%w: one fails its checksum", ErrDamagedTable))
	}
	return nil
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (r *records) get(key string, depth Depth) (Value, error) {
	r.gets.Add(1)
	v := r.view(true)
	defer v.Close()
	return v.get(key, depth)
}

// view holds the latest commit, or else the oldest that anyone may still read.
func (r *records) view(latest bool) view {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := r.latest
	if !latest {
		at = r.oldest()
	}
	r.views[at]++
	return view{r, at}
}

func (r *records) release(at *index) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.views[at]--
	if r.views[at] == 0 {
		delete(r.views, at)
	}
}

func (r *records) committed() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.latest.commit
}

// horizon is the oldest commit that anyone may still read.
func (r *records) horizon() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.oldest().commit
}

func (r *records) oldest() *index {
	oldest := r.latest
	for at := range r.views {
		if at.commit < oldest.commit {
			oldest = at
		}
	}
	return oldest
}

// A stored value is its CRC-32C together with its key, its kind, and what that calls for.
const storedHead = 5

type valueKind byte

const (
	plainValue valueKind = iota
	// inFile is a pointer to a large value.
	inFile
	listsBundle
	// erased hides a bundled record. Badger's own deletions vanish in a compaction.
	erased
	// noValue is never stored.
	noValue
)

func kindOf(stored []byte) valueKind {
	if len(stored) < storedHead {
		return noValue
	}
	return valueKind(stored[4])
}

func valueSum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// appendStored appends a value as Badger holds it.
func appendStored(buf, key []byte, kind valueKind, value []byte) []byte {
	start := len(buf)
	buf = append(append(buf, 0, 0, 0, 0, byte(kind)), value...)
	binary.LittleEndian.PutUint32(buf[start:], valueSum(key, buf[start+4:]))
	return buf
}

func sound(key, stored []byte) bool {
	return len(stored) >= storedHead && binary.LittleEndian.Uint32(stored) == valueSum(key, stored[4:])
}

// pointerIn returns the pointer in a sound value, if it is one.
func pointerIn(stored []byte) (pointer, bool) {
	if kindOf(stored) != inFile {
		return pointer{}, false
	}
	return parsePointer(stored[storedHead:]), true
}

// commitEntry returns the record that ends a commit.
func commitEntry(x *index) entry {
	var value []byte
	for _, n := range [...]uint64{x.commit, x.count, x.sum, x.log.segment, x.log.offset} {
		value = binary.BigEndian.AppendUint64(value, n)
	}
	key := []byte(commitKey)
	return entry{key: key, stored: appendStored(nil, key, plainValue, value)}
}

// parseCommit returns what such a record has beyond its number, if its format had that.
func parseCommit(stored []byte) (*digest, position) {
	var n [5]uint64
	if _, err := binary.Decode(stored[storedHead:], binary.BigEndian, &n); err != nil {
		return nil, position{}
	}
	return &digest{n[1], n[2]}, position{n[3], n[4]}
}
