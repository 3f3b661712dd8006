package objects

import (
	"errors"
	"io"
	"os"
	"slices"
	"syscall"

	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/internal/budget"
)

// open readies a reader that Find made. If the file is gone or damaged, it
// removes the object, so that the request is a miss and not an error.
func (r *Reader) open() (err error) {
	if r.FromMemory {
		return nil
	}
	switch body := r.entry.progress.now(); {
	case !body.done || body.err != nil:
		return nil
	case body.size <= maxSmall, body.size <= r.store.Memory/4 && r.entry.opened.Add(1) == popular:
		err = r.openInMemory(&body.sums)
	default:
		err = r.openOnDisk(&body.sums)
	}
	if err != nil {
		r.condemn(err)
		r.Close()
	}
	return err
}

func (r *Reader) openInMemory(body *sums) (err error) {
	path, at := r.entry.path, int64(0)
	if x := r.extent; x.pack != nil {
		path, at = x.pack.path, x.at+x.front
	}
	if r.data != nil {
		r.data = slices.Clone(r.data) // Put's body is lent only to those that hold the entry.
	} else {
		r.data, err = readPart(path, at, body.size)
	}
	if err != nil {
		return err
	}
	if Checksum(0, r.data) != body.sum {
		return errDamaged
	}
	r.store.seat(r.entry, r.data)
	return r.Close() // It needs the disk no more.
}

func readPart(path string, at, size int64) ([]byte, error) {
	// Without O_NONBLOCK, os sets and clears it in four more system calls.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, size)
	_, err = file.ReadAt(data, at)
	return data, err
}

func (r *Reader) openOnDisk(body *sums) error {
	if err := r.openFile(); err != nil {
		return err
	}
	if size, _ := r.file.Seek(0, io.SeekEnd); size != body.size {
		return errDamaged
	}
	if !r.entry.doubted.Load() {
		return nil
	}
	for start := int64(0); start < body.size; start += ChunkSize {
		if err := r.readChunk(body, start); err != nil {
			return err
		}
	}
	r.entry.doubted.Store(false)
	return nil
}

func (r *Reader) condemn(cause error) {
	if errors.Is(cause, syscall.EMFILE) || errors.Is(cause, syscall.ENFILE) {
		return // nothing is wrong with the file
	}
	r.store.Logger.Warn("dropping a cached object", "url", origin.Redacted(r.Head.URL), "error", cause)
	r.store.Discard(r)
}

func (r *Reader) openFile() (err error) {
	if r.file != nil {
		return nil
	}
	r.file, err = os.Open(r.entry.path)
	if err == nil {
		budget.Cache.Add(1)
	}
	return err
}
