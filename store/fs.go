package store

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// fileSystem is how the store reaches its own files. Tests put one in its place
// that forgets what was not synced, and fails any call. Badger bypasses it.
type fileSystem interface {
	OpenFile(path string, flag int) (file, error)
	ReadFile(path string) ([]byte, error)
	ReadDir(dir string) ([]fs.DirEntry, error)
	MkdirAll(dir string) error
	Rename(from, to string) error
	Link(from, to string) error
	// Remove succeeds if there is no such file.
	Remove(path string) error
	SyncDir(dir string) error
}

type file interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
}

// system is the real file system.
type system struct{}

type systemFile struct{ *os.File }

func (f systemFile) Sync() error { return syncData(f.File) }

func (system) OpenFile(path string, flag int) (file, error) {
	f, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	return systemFile{f}, nil
}

func (system) ReadFile(path string) ([]byte, error)      { return os.ReadFile(path) }
func (system) ReadDir(dir string) ([]fs.DirEntry, error) { return os.ReadDir(dir) }
func (system) MkdirAll(dir string) error                 { return os.MkdirAll(dir, 0o700) }
func (system) Rename(from, to string) error              { return os.Rename(from, to) }
func (system) Link(from, to string) error                { return os.Link(from, to) }
func (system) Remove(path string) error                  { return os.RemoveAll(path) }

func (system) SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a folder, and journals the names by itself
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// WriteFile replaces a private file so that a crash leaves the old or the new.
func WriteFile(path string, data []byte) error { return replaceFile(system{}, path, data) }

func replaceFile(fsys fileSystem, path string, data []byte) error {
	dir := filepath.Dir(path)
	temp := filepath.Join(dir, "."+filepath.Base(path)+"-"+rand.Text())
	err := writeAt(fsys, temp, data, 0)
	if err == nil {
		err = fsys.Rename(temp, path)
	}
	if err != nil {
		return errors.Join(err, fsys.Remove(temp))
	}
	return fsys.SyncDir(dir)
}

// writeAt writes to a file, which it makes if need be, and syncs it.
func writeAt(fsys fileSystem, path string, data []byte, offset int64) error {
	f, err := fsys.OpenFile(path, os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, offset)
	return errors.Join(err, f.Sync(), f.Close())
}

func syncFile(fsys fileSystem, path string) error {
	f, err := fsys.OpenFile(path, os.O_WRONLY)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// isUnreadable reports an error that says that the disk has lost some bytes.
func isUnreadable(err error) bool { return errors.Is(err, syscall.EIO) }

// exists is false only for a path that is known to be absent.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// readWhatIsThere fills data. What cannot be read is zeros, which no checksum accepts.
func readWhatIsThere(f file, data []byte, offset int64) {
	for at := 0; at < len(data); at += blockSize {
		n, err := f.ReadAt(data[at:], offset+int64(at))
		if err == nil {
			return
		}
		at += n
		clear(data[at:min(at+blockSize, len(data))])
	}
}
