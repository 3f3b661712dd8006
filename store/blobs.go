package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/kringle/kringle/internal/budget"
)

// fileID names a file that holds large values or bundles. With count 0 it is the segment
// of the log with that number. Otherwise that commit made it.
type fileID struct {
	number uint64
	count  uint32
}

const fileName = "%016x-%08x"

func (id fileID) String() string { return fmt.Sprintf(fileName, id.number, id.count) }

// address is a place in such a file.
type address struct {
	file   fileID
	offset int64
}

// pointer is what Badger holds of a large value: its head, and where the rest is.
type pointer struct {
	address
	size, sum uint32
	head      []byte
}

// append encodes, big-endian: the file's number (8 bytes) and count (4), the whole
// value's size (4) and CRC-32C (4), its head, and the offset of the rest (8).
func (p pointer) append(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(b, p.file.number)
	for _, n := range [...]uint32{p.file.count, p.size, p.sum} {
		b = binary.BigEndian.AppendUint32(b, n)
	}
	return binary.BigEndian.AppendUint64(append(b, p.head...), uint64(p.offset))
}

const pointerSize = 20 + HeadSize + 8

func parsePointer(b []byte) pointer {
	// Format 1 has no offset: each file starts with its one value.
	p := pointer{head: b[20:][:HeadSize:HeadSize]}
	if p.offset = HeadSize; len(b) == pointerSize {
		p.offset = int64(binary.BigEndian.Uint64(b[20+HeadSize:]))
	}
	p.file = fileID{binary.BigEndian.Uint64(b), binary.BigEndian.Uint32(b[8:])}
	p.size, p.sum = binary.BigEndian.Uint32(b[12:]), binary.BigEndian.Uint32(b[16:])
	return p
}

// blobs is those files. Most large values stay where the log wrote them:
// a segment that holds any moves here when the log is trimmed.
type blobs struct {
	fs          fileSystem
	dir, logDir string

	// mu is held for reading while a file is read, and for writing to move one. An
	// open view keeps the files that it points to from being removed.
	mu sync.RWMutex
	// trimmed is the newest segment that has left the log.
	trimmed uint64
	// open spares Quick reads and those of bundles the opening of a file, which costs more
	// than the read. Other reads open it anew, so a scrub notices one that has gone.
	open *lru.Cache[fileID, file]

	live liveBytes

	useMu sync.Mutex
	// lastUse is the last commit that points into each segment.
	lastUse map[uint64]uint64
}

func openBlobs(fsys fileSystem, dir, logDir string) (*blobs, error) {
	openFiles := min(128, 1+budget.Limit()/32)
	open, err := lru.NewWithEvict(openFiles, func(_ fileID, f file) { _ = f.Close() })
	b := &blobs{fs: fsys, dir: dir, logDir: logDir, open: open, lastUse: map[uint64]uint64{}}
	// A crash may have come between a segment's move and the sync of its name.
	if err := errors.Join(err, fsys.MkdirAll(dir), fsys.SyncDir(dir)); err != nil {
		return nil, err
	}
	sizes, err := b.list()
	for id := range sizes {
		if id.count == 0 {
			b.trimmed = max(b.trimmed, id.number)
		}
	}
	return b, err
}

// list returns the size of each file.
func (b *blobs) list() (map[fileID]int64, error) {
	files, err := b.fs.ReadDir(b.dir)
	sizes := map[fileID]int64{}
	for _, f := range files {
		var id fileID
		if _, err := fmt.Sscanf(f.Name(), fileName, &id.number, &id.count); err != nil {
			continue
		}
		if info, err := f.Info(); err == nil {
			sizes[id] = info.Size()
		}
	}
	return sizes, err
}

func (b *blobs) path(id fileID) string { return filepath.Join(b.dir, id.String()) }

// value returns what a sound value in Badger stands for.
func (b *blobs) value(stored []byte, depth Depth) (Value, error) {
	if depth == KeyOnly {
		return Value{}, nil
	}
	if p, ok := pointerIn(stored); ok {
		return b.read(p, depth)
	}
	return Value{stored[storedHead:], len(stored) - storedHead}, nil
}

func (b *blobs) read(p pointer, depth Depth) (Value, error) {
	if depth == Head || depth == Quick && p.size > quickSize {
		return Value{p.head, int(p.size)}, nil
	}
	data := make([]byte, p.size)
	switch err := b.readAt(data[copy(data, p.head):], p.address, depth == Quick); {
	case errors.Is(err, errUncached):
		return Value{p.head, int(p.size)}, nil
	case errors.Is(err, fs.ErrNotExist) || isUnreadable(err):
		return Value{}, ErrDamaged
	case err != nil && !errors.Is(err, io.EOF):
		return Value{}, err
	case crc32.Checksum(data, castagnoli) != p.sum:
		return Value{}, ErrDamaged
	}
	return Value{data, len(data)}, nil
}

func (b *blobs) readAt(data []byte, at address, quick bool) error {
	return b.withFile(at.file, quick, func(f file) error {
		if quick {
			return readQuickly(f, data, at.offset)
		}
		_, err := f.ReadAt(data, at.offset)
		return err
	})
}

// withFile calls read, perhaps twice. The file stays open afterwards if keep says so.
func (b *blobs) withFile(id fileID, keep bool, read func(file) error) error {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if keep {
		if f, ok := b.open.Get(id); ok {
			// Another reader may have pushed it out meanwhile.
			if err := read(f); !errors.Is(err, os.ErrClosed) {
				return err
			}
		}
	}
	path := b.path(id)
	if id.count == 0 && id.number > b.trimmed {
		path = segmentPath(b.logDir, id.number)
	}
	f, err := b.fs.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	err = read(f)
	if keep {
		if known, _ := b.open.ContainsOrAdd(id, f); !known {
			return err
		}
	}
	return errors.Join(err, f.Close())
}

var errUncached = errors.New("the bytes are not in memory")

// readQuickly fails with errUncached rather than wait for the disk, where the system can tell.
func readQuickly(f file, data []byte, offset int64) error {
	if err := readCached(f, data, offset); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	_, err := f.ReadAt(data, offset)
	return err
}

// use reports where a commit may point for a value in the log, if anywhere.
func (b *blobs) use(l *logged, commit uint64) (address, bool) {
	if l == nil || l.place == nil {
		return address{}, false
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	at := l.place.at.Load()
	if at == nil || at.file.number <= b.trimmed {
		return address{}, false
	}
	b.noteUse(at.file.number, commit)
	return address{at.file, at.offset + int64(l.offset)}, true
}

func (b *blobs) noteUse(segment, commit uint64) {
	b.useMu.Lock()
	defer b.useMu.Unlock()
	b.lastUse[segment] = commit
}

// usedUntil returns the last commit that may have added a pointer into a file.
func (b *blobs) usedUntil(id fileID) (commit uint64, used bool) {
	if id.count > 0 {
		return id.number, true
	}
	b.useMu.Lock()
	defer b.useMu.Unlock()
	commit, used = b.lastUse[id.number]
	return commit, used
}

// takeOver takes a segment from the log, and keeps it if it may hold a value. After
// a failure it may be called again.
func (b *blobs) takeOver(segment uint64) (err error) {
	id, from := fileID{number: segment}, segmentPath(b.logDir, segment)
	b.mu.Lock()
	b.open.Remove(id) // Windows moves no open file.
	_, keep := b.usedUntil(id)
	if keep && segment > b.trimmed {
		err = b.fs.Rename(from, b.path(id))
	}
	if err == nil {
		b.trimmed = max(b.trimmed, segment)
	}
	b.mu.Unlock()
	if keep && err == nil {
		err = b.fs.SyncDir(b.dir)
	}
	if err == nil {
		err = b.fs.Remove(from) // unless it has moved
	}
	if err != nil {
		return err
	}
	return b.fs.SyncDir(b.logDir)
}

// remove deletes a file that no reader can find any more.
func (b *blobs) remove(id fileID) error {
	b.mu.Lock()
	b.open.Remove(id)
	b.useMu.Lock()
	if id.count == 0 {
		delete(b.lastUse, id.number)
	}
	b.useMu.Unlock()
	b.mu.Unlock()
	b.live.forget(id)
	return b.fs.Remove(b.path(id))
}
