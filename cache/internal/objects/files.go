package objects

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
)

// An object is two files: its body under a random name, and beside it a head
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
}

func (r *record) Code(c *codec.Codec) {
	format := headFormat
	codec.Int(c, &format)
	c.Require(format == headFormat)
	r.head.CodeSince(c, time.Unix(0, 0))
	r.body.Code(c)
	c.Flags(&r.own)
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
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return a.head.Checked.Compare(b.head.Checked) })
	for _, e := range entries {
		s.list(e)
		s.complete(e)
	}
	for _, file := range files {
		// Files that are not named as ours are somebody else's.
		name := strings.TrimSuffix(file.Name(), headSuffix)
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
	e.progress.state = state{sums: r.body, done: true}
	return e, nil
}

// save writes the head file of a whole entry, which the caller holds. It needs
// no sync or rename: a torn head fails its checksum, and costs one download.
func (s *Store) save(e *entry) {
	e.saving.Lock()
	defer e.saving.Unlock()
	s.mu.Lock()
	r, wanted := record{head: e.head, own: e.own}, e.listed && e.whole
	s.unlock()
	body := e.progress.now()
	if !wanted || body.unsynced {
		return
	}
	r.body = body.sums
	data := codec.Append(make([]byte, 4), &r)
	binary.BigEndian.PutUint32(data, Checksum(0, data[4:]))
	if err := os.WriteFile(e.path+headSuffix, data, 0o600); err != nil {
		s.Logger.Warn("a cached object will not survive a restart", "error", err)
	}
}
