package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// forgetful passes all calls to the real file system, and keeps beside it what a
// loss of power would leave.
type forgetful struct {
	// before sees each call first, with the lock held, and may fail it.
	before func(call string) error
	// skip is the place in the code whose syncs do nothing, and sites all that were met.
	skip  string
	sites map[string]bool
	// windows says that names are safe at once, and that Badger syncs no table or memtable.
	windows bool

	mu    sync.Mutex
	root  *inode
	nodes map[uint64]*inode
	// pending is the changes of names that no sync has covered. Each is atomic.
	pending [][]naming
}

type inode struct {
	// file stays open, so that its number is not used again.
	file *os.File
	// These are what was synced. Only a folder has names.
	data  []byte
	names map[string]*inode
	ours  bool
}

// naming gives a name to a node, or removes it.
type naming struct {
	dir  *inode
	name string
	node *inode
}

func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newForgetful(root string) *forgetful {
	d := &forgetful{nodes: map[uint64]*inode{}, sites: map[string]bool{}, before: func(string) error { return nil }}
	d.root = d.node(root)
	return d
}

func (d *forgetful) close() {
	for _, n := range d.nodes {
		n.file.Close()
	}
}

// node returns nil if there is no such file.
func (d *forgetful) node(path string) *inode {
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	info := sure(f.Stat())
	number := info.Sys().(*syscall.Stat_t).Ino
	if known := d.nodes[number]; known != nil {
		f.Close()
		return known
	}
	n := &inode{file: f}
	if info.IsDir() {
		n.names = map[string]*inode{}
	}
	d.nodes[number] = n
	return n
}

func (n *inode) path() string { return sure(os.Readlink(fmt.Sprint("/proc/self/fd/", n.file.Fd()))) }

func (n *inode) read() []byte {
	data := make([]byte, sure(n.file.Stat()).Size())
	size, _ := n.file.ReadAt(data, 0) // Badger may be cutting it.
	return data[:size]
}

func (d *forgetful) list(dir *inode) map[string]*inode {
	names := map[string]*inode{}
	files, _ := os.ReadDir(dir.path()) // It may have been removed.
	for _, f := range files {
		if n := d.node(filepath.Join(dir.path(), f.Name())); n != nil {
			names[f.Name()] = n
		}
	}
	return names
}

// call does one call. The names of the paths that it changes become pending.
func (d *forgetful) call(name string, do func() error, paths ...string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.before(name); err != nil {
		return err
	}
	var old []*inode
	for _, path := range paths {
		old = append(old, d.node(path))
	}
	err := do()
	var change []naming
	for i, path := range paths {
		if n := d.node(path); n != old[i] {
			change = append(change, naming{d.node(filepath.Dir(path)), filepath.Base(path), n})
			if n != nil {
				n.ours = true
			}
		}
	}
	if len(change) > 0 {
		d.pending = append(d.pending, change)
	}
	return err
}

func (d *forgetful) sync(do func()) error {
	// A helper's sync counts as one of each of its callers.
	var site []string
	for depth := 2; len(site) == 0 || strings.HasPrefix(site[len(site)-1], "fs.go"); depth++ {
		_, path, line, _ := runtime.Caller(depth)
		site = append(site, fmt.Sprint(filepath.Base(path), ":", line))
	}
	return d.call("sync", func() error {
		name := strings.Join(site, "<")
		d.sites[name] = true
		if name != d.skip {
			do()
		}
		return nil
	})
}

func (d *forgetful) SyncDir(path string) error {
	if d.windows {
		return nil
	}
	if !exists(path) {
		return fs.ErrNotExist
	}
	return d.sync(func() {
		dir := d.node(path)
		dir.names = d.list(dir)
		for i, change := range d.pending {
			d.pending[i] = slices.DeleteFunc(change, func(n naming) bool { return n.dir == dir })
		}
	})
}

func (d *forgetful) MkdirAll(dir string) error {
	if exists(dir) {
		return nil
	}
	if err := d.MkdirAll(filepath.Dir(dir)); err != nil {
		return err
	}
	return d.call("mkdir", func() error { return os.Mkdir(dir, 0o700) }, dir)
}

func (d *forgetful) Rename(from, to string) error {
	return d.call("rename", func() error { return os.Rename(from, to) }, from, to)
}

func (d *forgetful) Link(from, to string) error {
	return d.call("link", func() error { return os.Link(from, to) }, to)
}

func (d *forgetful) Remove(path string) error {
	return d.call("remove", func() error { return os.RemoveAll(path) }, path)
}

func (d *forgetful) ReadFile(path string) ([]byte, error) {
	if err := d.call("readfile", func() error { return nil }); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

func (d *forgetful) ReadDir(dir string) ([]fs.DirEntry, error) {
	if err := d.call("readdir", func() error { return nil }); err != nil {
		return nil, err
	}
	return os.ReadDir(dir)
}

func (d *forgetful) OpenFile(path string, flag int) (file, error) {
	f := &forgetfulFile{disk: d}
	err := d.call("open", func() (err error) {
		f.File, err = os.OpenFile(path, flag, 0o600)
		f.node = d.node(path)
		return err
	}, path)
	if err != nil {
		return nil, err
	}
	return f, nil
}

type forgetfulFile struct {
	*os.File
	disk *forgetful
	node *inode
}

func (f *forgetfulFile) WriteAt(data []byte, offset int64) (n int, err error) {
	err = f.disk.call("write", func() (err error) {
		n, err = f.File.WriteAt(data, offset)
		return err
	})
	if err != nil && n == 0 {
		n, _ = f.File.WriteAt(data[:len(data)/2], offset) // A write that fails is torn.
	}
	return n, err
}

func (f *forgetfulFile) Truncate(size int64) error {
	return f.disk.call("truncate", func() error { return f.File.Truncate(size) })
}

func (f *forgetfulFile) Sync() error { return f.disk.sync(func() { f.node.data = f.node.read() }) }

// image writes to a folder what a loss of power may leave. Without chance, that is
// only what was synced. The lock must be held.
func (d *forgetful) image(to string, chance *rand.Rand) {
	lucky := func() bool { return chance != nil && chance.IntN(2) == 0 }
	for {
		before := d.sizes()
		names := map[*inode]map[string]*inode{}
		for _, n := range d.nodes {
			names[n] = maps.Clone(n.names)
		}
		// A rename that outlasts those before it does the most harm, so chance favours that.
		lastRename := -1
		for i, change := range d.pending {
			if len(change) == 2 {
				lastRename = i
			}
		}
		for i, change := range d.pending {
			if d.windows || chance != nil && i == lastRename || lucky() {
				for _, n := range change {
					names[n.dir][n.name] = n.node
				}
			}
		}
		d.write(to, d.root, names, lucky)
		// Badger's own goroutines do not wait for the lock.
		if maps.Equal(before, d.sizes()) {
			return
		}
		sure(0, os.RemoveAll(to))
	}
}

func (d *forgetful) sizes() map[string]int64 {
	sizes := map[string]int64{}
	_ = filepath.Walk(d.root.path(), func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			sizes[path] = info.Size()
		}
		return nil
	})
	return sizes
}

func (d *forgetful) write(to string, dir *inode, names map[*inode]map[string]*inode, lucky func() bool) {
	sure(0, os.Mkdir(to, 0o700))
	// Badger keeps its own names safe, but for those of new memtables.
	kept := d.list(dir)
	maps.DeleteFunc(kept, func(name string, n *inode) bool {
		return n.ours || filepath.Ext(name) == memtableExt && dir.names[name] != n && !d.windows
	})
	for name, n := range names[dir] {
		if n != nil && n.ours {
			kept[name] = n
		}
	}
	for _, name := range slices.Sorted(maps.Keys(kept)) {
		n, path := kept[name], filepath.Join(to, name)
		if n.names != nil {
			d.write(path, n, names, lucky)
			continue
		}
		mapped := filepath.Ext(name) == memtableExt || filepath.Ext(name) == tableExt
		data := n.data
		if safe := !n.ours && (!d.windows || !mapped); safe || lucky() {
			data = n.read()
		}
		sure(0, errors.Join(os.WriteFile(path, withoutZeros(data), 0o600), os.Truncate(path, int64(len(data)))))
	}
}

func withoutZeros(data []byte) []byte {
	for bytes.HasSuffix(data, zeros[:blockSize]) {
		data = data[:len(data)-blockSize]
	}
	return data
}
