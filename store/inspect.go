package store

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
)

// inspection is what Badger's files hold. It comes before Badger sees them, since
// that deletes, cuts or panics on what it does not understand.
type inspection struct {
	// index is of the last commit that has its record, and promised that record's
	// digest. It is nil if there is none.
	index    *index
	promised *digest
	// undo takes back the entries of a commit that did not finish. Their version is newest.
	undo   []entry
	newest uint64
	// dead is the bytes of old versions and deletions.
	dead int64
	// files is the live bytes in each file of large values or bundles.
	files    fileBytes
	listings []listing
	// flaws says what is wrong with each damaged file, by its name.
	flaws map[string]string
	// strays is how many tables the MANIFEST does not list.
	strays int

	reach reach
	// key is the one being judged. Once its version at the commit has been seen it
	// is decided, and if it has a later one it needs undoing.
	key              []byte
	decided, undoing bool
}

// reach says which entries of a folder are read.
type reach int

const (
	// listed is what Badger would read.
	listed reach = iota
	// unlisted adds the tables that the MANIFEST does not list.
	unlisted
	// remnants adds all that has a good checksum, though its commit is not whole.
	remnants
)

// proves reports that the records are exactly those of a commit no older than logged.
func (in *inspection) proves(logged uint64) bool {
	return in.promised != nil && *in.promised == in.index.digest && in.index.commit >= logged
}

// passes reports that Badger may open the folder as it is.
func (in *inspection) passes(past history) bool {
	switch {
	case len(in.flaws) > 0:
		return false
	case past.lost && in.strays > 0:
		return false // Nothing says that these are not the newest.
	case in.promised == nil:
		// It is of an earlier format, or has nothing to lose.
		empty := in.newest == 0 && in.strays == 0 && past.commit == 0
		return empty || in.index.commit >= max(past.commit, 1)
	}
	return in.proves(past.commit)
}

// inspect reads a folder. It shows each of Badger's live records to visit, unless that is nil.
func inspect(fsys fileSystem, dir string, reach reach, visit func(entry) error) (*inspection, error) {
	m := newMerger(fsys, dir)
	in := newInspection(m, reach)
	if err := in.gather(m); err != nil {
		return nil, err
	}
	if err := in.read(m, visit); err != nil {
		return nil, err
	}
	return in, in.checkBundles(fsys, dir)
}

func newInspection(m *merger, reach reach) *inspection {
	return &inspection{index: newIndex(), files: fileBytes{}, flaws: m.flaws, reach: reach}
}

// read takes in the keys of a merger.
func (in *inspection) read(m *merger, visit func(entry) error) error {
	pages := pager{index: in.index, from: string(m.keys.from), waiting: in.listings}
	err := m.each(func(e entry) error {
		if !in.judge(e) {
			in.dead += tableBytes(len(e.key), len(e.stored))
			return nil
		}
		pages.add(e.key, markOf(e.key, e.stored))
		in.index.include(e.key, e.stored)
		in.files.add(e.stored, 1)
		if l, ok := listingIn(e); ok {
			in.listings = append(in.listings, l)
			pages.waiting = in.listings // All of them come before the first of their pages.
		}
		if visit == nil {
			return nil
		}
		return visit(e)
	})
	pages.finish()
	return err
}

// judge takes each entry in order, and reports whether it is a live record. The
// commit's own record comes first.
func (in *inspection) judge(e entry) (live bool) {
	in.newest = max(in.newest, e.version)
	if !bytes.Equal(e.key, in.key) {
		in.key, in.decided, in.undoing = append(in.key[:0], e.key...), false, false
	}
	switch {
	case in.decided:
	case e.stored != nil && !sound(e.key, e.stored):
		in.flaws["records"] = "one or more fail their own checksums"
	case string(e.key) == commitKey:
		in.index.commit, in.decided = e.version, true
		in.promised, in.index.log = parseCommit(e.stored)
	case e.version == in.index.commit+1 && in.reach == remnants && e.stored == nil:
		// The record may have gone into a bundle, whose listing is lost with the commit's end.
	case e.version > in.index.commit && in.reach != remnants:
		if !in.undoing {
			in.undo = append(in.undo, entry{key: bytes.Clone(e.key)})
		}
		in.undoing = true
	default:
		if in.undoing {
			in.undo[len(in.undo)-1].stored = bytes.Clone(e.stored)
		}
		in.decided = true
		return e.stored != nil
	}
	return false
}

// gather gives the merger its files.
func (in *inspection) gather(m *merger) error {
	files, err := m.fs.ReadDir(m.dir)
	if err != nil {
		return err
	}
	tables, err := in.readManifest(m.dir)
	if err != nil {
		return err
	}
	for _, f := range files {
		name := f.Name()
		switch ext := filepath.Ext(name); {
		case ext == memtableExt:
			err = errors.Join(err, m.addMemtable(name, in.reach == remnants))
		case ext == tableExt && !tables[name]:
			in.strays++
			if in.reach >= unlisted {
				tables[name] = true
			}
		}
	}
	if in.strays > 0 && !exists(filepath.Join(m.dir, badger.ManifestFilename)) {
		in.flaws[badger.ManifestFilename] = "it is missing"
	}
	for name := range tables {
		err = errors.Join(err, m.addTable(name))
	}
	return err
}

// readManifest returns the names of the tables that Badger would open.
func (in *inspection) readManifest(dir string) (map[string]bool, error) {
	tables := map[string]bool{}
	f, err := os.Open(filepath.Join(dir, badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		return tables, nil
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	manifest, _, damage := badger.ReplayManifestFile(f, 0, badger.Options{})
	if damage != nil {
		in.flaws[badger.ManifestFilename] = "it is damaged"
	}
	for id := range manifest.Tables {
		tables[table.IDToFilename(id)] = true
	}
	return tables, nil
}
