package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
)

// copyExt follows the name of a memtable in that of its copy.
const copyExt = ".copy"

// copies does Badger's syncing where its own does nothing, as on Windows. Badger
// deletes a memtable as soon as it has written the table, so to sync both would
// not do. Each memtable has a synced copy, which goes once the table is synced.
// A nil *copies does nothing.
type copies struct {
	site
	mu sync.Mutex
	// copied is how many bytes each memtable's copy has, by the memtable's name.
	copied map[string]int64
	synced map[string]bool // tables, by name
	buf    []byte
}

func newCopies(at site) *copies {
	return &copies{site: at, copied: map[string]int64{}, buf: make([]byte, 2*txnBytes)}
}

// syncOpen syncs the files of a running Badger.
func (c *copies) syncOpen(db *badger.DB) error {
	return c.sync(c.rewrite, func([]fs.DirEntry) (names []string) {
		for _, t := range db.Tables() {
			names = append(names, table.IDToFilename(t.ID))
		}
		return names
	})
}

// syncClosed syncs the files while no Badger has them.
func (c *copies) syncClosed() error {
	return c.sync(func(path string) error { return syncFile(c.fs, path) }, func(files []fs.DirEntry) (names []string) {
		for _, f := range files {
			if filepath.Ext(f.Name()) == tableExt {
				names = append(names, f.Name())
			}
		}
		return names
	})
}

func (c *copies) sync(syncTable func(path string) error, tables func([]fs.DirEntry) []string) error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// A memtable that is missing from this list has its table in the later one.
	files, err := c.fs.ReadDir(c.dir)
	if err != nil {
		return err
	}
	live := map[string]bool{}
	for _, f := range files {
		if filepath.Ext(f.Name()) == memtableExt {
			live[f.Name()] = true
			err = errors.Join(err, c.copy(f.Name()))
		}
	}
	synced := map[string]bool{}
	for _, name := range tables(files) {
		if !c.synced[name] {
			err = errors.Join(err, syncTable(filepath.Join(c.dir, name)))
		}
		synced[name] = true
	}
	if err != nil {
		return err
	}
	c.synced = synced
	for _, f := range files {
		if name, isCopy := strings.CutSuffix(f.Name(), copyExt); isCopy && !live[name] {
			delete(c.copied, name)
			err = errors.Join(err, c.fs.Remove(filepath.Join(c.dir, f.Name())))
		}
	}
	return err
}

// copy appends the memtable's new transactions to its copy.
func (c *copies) copy(name string) error {
	path := filepath.Join(c.dir, name)
	f, err := c.fs.OpenFile(path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // It has just been flushed.
	}
	if err != nil {
		return err
	}
	defer f.Close()
	for {
		offset := c.copied[name]
		n, err := f.ReadAt(c.buf, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		end := finishedEnd(c.buf[:n], 0)
		if offset == 0 {
			end = memtableEnd(c.buf[:n])
		}
		if end == 0 {
			return nil
		}
		if err := writeAt(c.fs, path+copyExt, c.buf[:end], offset); err != nil {
			return err
		}
		c.copied[name] += int64(end)
	}
}

// rewrite syncs a table that is mapped. A sync covers only bytes that went through
// a handle, so they go through one.
func (c *copies) rewrite(path string) error {
	data, err := c.fs.ReadFile(path)
	if err != nil {
		return err
	}
	return writeAt(c.fs, path, data, 0)
}

// restoreMemtables puts back what a loss of power took from memtables that have copies.
func restoreMemtables(fsys fileSystem, dir string) error {
	files, err := fsys.ReadDir(dir)
	for _, f := range files {
		if name, isCopy := strings.CutSuffix(f.Name(), copyExt); isCopy && err == nil {
			err = restoreMemtable(fsys, filepath.Join(dir, name))
		}
	}
	return err
}

func restoreMemtable(fsys fileSystem, path string) error {
	saved, err := fsys.ReadFile(path + copyExt)
	if err == nil {
		err = writeAt(fsys, path, saved[:memtableEnd(saved)], 0)
	}
	if err != nil {
		return err
	}
	return fsys.Remove(path + copyExt)
}
