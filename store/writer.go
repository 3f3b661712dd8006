package store

import (
	"errors"
	"os"
	"slices"
	"syscall"
)

const (
	// reserveStep is how far ahead of small frames a segment is filled with zeros.
	// A sync that changes no file size needs no journal write, and is much faster.
	reserveStep = 1 << 20
	// A frame with a part of directSize goes past the page cache, which would cost
	// more processor time than all the rest of a large put.
	directSize = 256 << 10
	// cachedWrite bounds one write to the page cache. For a larger one Linux takes a large run
	// of pages, which a virtual machine may have to ask back from its host.
	cachedWrite = 32 << 10
	// blockSize is what direct writes must be aligned to.
	blockSize = 4096
)

var zeros [reserveStep]byte

// buffers are what frames pass through on their way to the files.
type buffers struct {
	small, large []byte
	free         func() error
}

func newBuffers() (b buffers, err error) {
	b.small = make([]byte, cachedWrite)
	b.large, b.free, err = directBuffer(4 << 20)
	return b, err
}

// segmentWriter appends frames to one segment of the log.
type segmentWriter struct {
	number uint64
	file   file
	// direct is the same file without the page cache, or nil if there is no such thing.
	direct        file
	end, reserved int64
	// lately is about the size of the last 16 frames. Among large ones, zeros would be wasted.
	lately int
	// partial is the bytes between the last whole block and the end.
	partial []byte
}

// openSegment makes a segment, or cuts one that starts with kept down to that.
func openSegment(fsys fileSystem, dir string, number uint64, kept []byte) (*segmentWriter, error) {
	path := segmentPath(dir, number)
	file, err := fsys.OpenFile(path, os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	end := int64(len(kept))
	if err := errors.Join(file.Truncate(end), file.Sync(), fsys.SyncDir(dir)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	partial := slices.Clone(kept[end-end%blockSize:])
	return &segmentWriter{number: number, file: file, direct: openDirect(fsys, path), end: end, reserved: end, partial: partial}, nil
}

// write appends one frame and syncs it. After a failed write it may be called again.
func (w *segmentWriter) write(b buffers, parts []Part, commit uint64) error {
	header, size := frameHeader(parts, commit, w.number, w.end)
	frame := append([]Part{{Data: w.partial}, {Data: header}}, parts...)
	var partial []byte
	// EINVAL says that the disk wants other blocks than these.
	err := error(syscall.EINVAL)
	if w.direct != nil && bypassesCache(parts, size) {
		partial, err = w.put(w.direct, b.large, frame)
	}
	if errors.Is(err, syscall.EINVAL) {
		partial, err = w.put(w.file, b.small, frame)
	}
	if err != nil {
		return err
	}
	end := w.end + headerSize + int64(size)
	w.lately += size - w.lately/16
	if end > w.reserved && len(parts) > 0 && w.lately < reserveStep {
		if _, err := w.file.WriteAt(zeros[:], end); err != nil {
			return err
		}
		w.reserved = end + reserveStep
	}
	if err := w.file.Sync(); err != nil {
		return err
	}
	offset := w.end + headerSize
	for _, p := range parts {
		if p.Place != nil {
			p.Place.at.Store(&address{fileID{number: w.number}, offset})
		}
		offset += int64(len(p.Data))
	}
	w.end, w.partial = end, append(w.partial[:0], partial...)
	return nil
}

// bypassesCache also takes a large frame of smaller parts, unless they will be read: one
// read from the disk costs more than the page cache does.
func bypassesCache(parts []Part, size int) bool {
	large := slices.ContainsFunc(parts, func(p Part) bool { return len(p.Data) >= directSize })
	served := slices.ContainsFunc(parts, func(p Part) bool { return p.Served })
	return large || size >= directSize/2 && !served
}

// put writes whole blocks, from the start of the partial one. It returns the
// bytes of the next partial one.
func (w *segmentWriter) put(f file, buf []byte, parts []Part) (partial []byte, err error) {
	at, n := w.end-int64(len(w.partial)), 0
	for _, p := range parts {
		for data := p.Data; len(data) > 0; {
			if n == len(buf) {
				if _, err := f.WriteAt(buf, at); err != nil {
					return nil, err
				}
				at, n = at+int64(n), 0
			}
			copied := copy(buf[n:], data)
			n, data = n+copied, data[copied:]
		}
	}
	_, err = f.WriteAt(append(buf[:n], zeros[:-n&(blockSize-1)]...), at)
	return buf[n-n%blockSize : n], err
}

// release closes the segment, without the zeros at its end.
func (w *segmentWriter) release() error {
	if w.direct != nil {
		_ = w.direct.Close() // all of it is synced
	}
	return errors.Join(w.file.Truncate(w.end), w.file.Close())
}
