package objects

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
)

// An object that is in no pack is two files: its body under a random name, and beside it a head
// file that is written last. A body without a sound head is swept away.
const (
	headSuffix = ".head"
	// headFormat 2 had no URL, and kept results behind redirects that forbade it.
	// Such objects are swept away too.
	headFormat = 3
)

var errDamaged = errors.New("the file is damaged")

// record is the content of a head file, after its own checksum.
type record struct {
	head *Head
	body sums
	own  bool
	// unchecked says that the body was never synced, so a power cut may have left holes.
	unchecked bool
}

func (r *record) Code(c *codec.Codec) {
	format := headFormat
	codec.Int(c, &format)
	c.Require(format == headFormat)
	r.head.CodeSince(c, time.Unix(0, 0))
	r.body.Code(c)
	c.Flags(&r.own, &r.unchecked)
}

// Open opens the store in dir, which it creates if need be.
func Open(dir string, o Options) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("creating the cache's folder: %w", err)
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("reading the cache's folder: %w", err)
	}
	s := &Store{dir: dir, Options: o, index: map[guid.ID][]*entry{}, purged: map[guid.ID]time.Time{}}
	var entries []*entry
	sound := map[string]bool{}
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name(), headSuffix); ok {
			if e, err := load(filepath.Join(dir, name)); err == nil {
				entries, sound[name] = append(entries, e), true
			}
		} else if len(file.Name()) == nameSize+len(packSuffix) && strings.HasSuffix(file.Name(), packSuffix) {
			packed, _ := loadPack(filepath.Join(dir, file.Name()), file.Name())
			entries, sound[strings.TrimSuffix(file.Name(), packSuffix)] = append(entries, packed...), len(packed) > 0
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return a.head.Checked.Compare(b.head.Checked) })
	for _, e := range entries {
		s.list(e)
		s.complete(e)
	}
	for _, file := range files {
		// Files that are not named as ours are somebody else's.
		name := strings.TrimSuffix(strings.TrimSuffix(file.Name(), headSuffix), packSuffix)
		if _, err := guid.Parse(name); err == nil && !sound[name] {
			s.trash = append(s.trash, filepath.Join(dir, file.Name()))
		}
	}
	s.Tidy()
	return s, nil
}

func load(path string) (*entry, error) {
	data, err := os.ReadFile(path + headSuffix)
	if err != nil {
		return nil, err
	}
	return decodeEntry(path, data)
}

func decodeEntry(path string, data []byte) (*entry, error) {
	if len(data) < 4 || binary.BigEndian.Uint32(data) != Checksum(0, data[4:]) {
		return nil, errDamaged
	}
	r := record{head: new(Head)}
	if err := codec.Decode(data[4:], &r); err != nil {
		return nil, err
	}
	if r.head.Checked.After(time.Now()) {
		return nil, errors.New("the clock was set back, so the object's age is unknown")
	}
	e := &entry{path: path, head: r.head, own: r.own, whole: true, charge: footprint(r.body.size)}
	e.progress.state = state{sums: r.body, done: true, unchecked: r.unchecked}
	e.doubted.Store(r.unchecked)
	return e, nil
}

// record needs the store's lock.
func (e *entry) record() record {
	body := e.progress.now()
	return record{e.head, body.sums, e.own, body.unchecked}
}

// encode returns the record after its checksum, in the room of buffer.
func (r *record) encode(buffer []byte) []byte {
	data := codec.Append(append(buffer[:0], 0, 0, 0, 0), r)
	binary.BigEndian.PutUint32(data, Checksum(0, data[4:]))
	return data
}

func randomName() string { return guid.ID{Hi: rand.Uint64(), Lo: rand.Uint64()}.String() }

// save writes the record of a whole entry, which the caller holds. It needs
// no sync or rename: a torn record fails its checksum, and costs a download.
func (s *Store) save(e *entry) {
	e.saving.Lock()
	defer e.saving.Unlock()
	s.mu.Lock()
	r, x, wanted := e.record(), e.extent, e.listed && e.whole
	s.unlock()
	inBatch := e.packed && x.pack == nil
	if !wanted || inBatch || e.progress.now().unsynced {
		return
	}
	var err error
	if e.packed {
		err = x.overwrite(x.appendFront(nil, r.encode(nil)))
	} else {
		err = os.WriteFile(e.path+headSuffix, r.encode(nil), 0o600)
	}
	if err != nil {
		s.Logger.Warn("a cached object will not survive a restart", "error", err)
	}
}
