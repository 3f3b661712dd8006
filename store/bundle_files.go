package store

import (
	"errors"
	"hash/crc32"
	"os"
	"sync"
)

const (
	// bundleFileSize keeps the files so few that gets find theirs open.
	bundleFileSize = 32 << 20
	// firstBundleKind is the least count in the name of a file of bundles. Format 1's have smaller ones.
	firstBundleKind = 1 << 31
)

func (id fileID) holdsBundles() bool { return id.count >= firstBundleKind }

// bundleFiles is the files that commits append bundles to. There is one for each first
// byte of a key, since bundles of one kind tend to die together.
type bundleFiles struct {
	blobs *blobs
	mu    sync.Mutex
	open  map[byte]*bundleFile
}

// bundleFile belongs to the commit under way.
type bundleFile struct {
	id fileID
	// end is where the next bundle goes. Each commit starts a new block, so that a torn
	// write cannot touch what is synced.
	end int64
	// The last commit began at start. If it is tried again it does so there, in the room that it has.
	commit uint64
	start  int64
	// named says that its name is synced.
	named bool
}

// take returns a file that no sweep will touch before the commit is done.
func (fs *bundleFiles) take(kind byte, commit uint64) *bundleFile {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f := fs.open[kind]
	if f != nil && f.commit == commit {
		f.end = f.start
	}
	if f == nil || f.end >= bundleFileSize {
		f = &bundleFile{id: fileID{commit, firstBundleKind + uint32(kind)}}
		fs.open[kind] = f
	}
	f.end += -f.end & (blockSize - 1)
	f.commit, f.start = commit, f.end
	fs.blobs.live.change(fileBytes{f.id: 0}, commit)
	return f
}

// seal ends the appends to a file, unless one has begun since a commit.
func (fs *bundleFiles) seal(id fileID, since uint64) bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if _, changed := fs.blobs.live.of(id); changed > since {
		return false
	}
	if kind := byte(id.count); fs.open[kind] != nil && fs.open[kind].id == id {
		delete(fs.open, kind)
	}
	return true
}

// bundleWriter writes the bundles of one commit. They come in the order of their keys.
type bundleWriter struct {
	files  *bundleFiles
	commit uint64
	to     *bundleFile
	file   file
	// buf is what has yet to be written at the file's end.
	buf     []byte
	written int64
}

func (w *bundleWriter) write(records []record, count int) (*bundle, error) {
	if err := w.turnTo(records[0].key[0]); err != nil {
		return nil, err
	}
	start := len(w.buf)
	w.buf = appendBundle(w.buf, records, count)
	data := w.buf[start:]
	b := &bundle{
		address: address{w.to.id, w.to.end + int64(start)},
		size:    uint32(len(data)), sum: crc32.Checksum(data, castagnoli), count: uint16(count),
	}
	if len(w.buf) < cachedWrite-bundleSize {
		return b, nil
	}
	return b, w.flush()
}

func (w *bundleWriter) turnTo(kind byte) (err error) {
	if w.file != nil && byte(w.to.id.count) == kind {
		return nil
	}
	if err := w.finish(); err != nil {
		return err
	}
	w.to = w.files.take(kind, w.commit)
	flag := os.O_WRONLY
	if w.to.end == 0 {
		flag |= os.O_CREATE | os.O_TRUNC // A commit of this number may have been cut short.
	}
	b := w.files.blobs
	w.file, err = b.fs.OpenFile(b.path(w.to.id), flag)
	return err
}

func (w *bundleWriter) flush() error {
	_, err := w.file.WriteAt(w.buf, w.to.end)
	w.to.end += int64(len(w.buf))
	w.written += int64(len(w.buf))
	w.buf = w.buf[:0]
	return err
}

// finish syncs all that was written.
func (w *bundleWriter) finish() error {
	if w.file == nil {
		return nil
	}
	err := errors.Join(w.flush(), w.file.Sync(), w.file.Close())
	w.file = nil
	if b := w.files.blobs; err == nil && !w.to.named {
		err = b.fs.SyncDir(b.dir)
		w.to.named = err == nil
	}
	return err
}
