package store

import (
	"errors"
	"os"
	"slices"
	"sync"
	"syscall"
)

const (
	// reserveStep is how far ahead of small frames a segment is filled with zeros.
	// A sync that changes no file size needs no journal write, and is much faster.
	reserveStep = 1 << 20
	// A frame with a part of directSize goes past the page cache, which would cost
	// more processor time than all the rest of a large put.
	directSize = 256 << 10
	// blockSize is what such writes must be aligned to.
	blockSize = 4096
)

var (
	zeros   [reserveStep]byte
	buffers = sync.Pool{New: func() any { return new([]byte) }}
)

// segmentWriter appends frames to one segment of the log.
type segmentWriter struct {
	number uint64
	file   *os.File
	// direct is the same file without the page cache, or nil if there is no such thing.
	direct        *os.File
	end, reserved int64
	// partial is the bytes between the last whole block and the end.
	partial []byte
}

// openSegment makes a segment, or cuts one that starts with kept down to that.
func openSegment(dir string, number uint64, kept []byte) (*segmentWriter, error) {
	file, err := os.OpenFile(segmentPath(dir, number), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	end := int64(len(kept))
	if err := errors.Join(file.Truncate(end), file.Sync(), syncDir(dir)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	partial := slices.Clone(kept[end-end%blockSize:])
	return &segmentWriter{number, file, openDirect(file.Name()), end, end, partial}, nil
}

// write appends one frame and syncs it. After a failed write it may be called again.
func (w *segmentWriter) write(parts []Part, commit uint64) error {
	size, large := headerSize, false
	for _, p := range parts {
		size, large = size+len(p.Data), large || len(p.Data) >= directSize
	}
	pooled := buffers.Get().(*[]byte)
	defer buffers.Put(pooled)
	*pooled = slices.Grow((*pooled)[:0], size+2*blockSize)
	blocks := appendFrame(append(*pooled, w.partial...), parts, commit, w.number, w.end)
	if err := w.put(blocks, large); err != nil {
		return err
	}
	end := w.end + int64(size)
	if end > w.reserved && len(parts) > 0 && size < reserveStep/16 {
		if _, err := w.file.WriteAt(zeros[:], end); err != nil {
			return err
		}
		w.reserved = end + reserveStep
	}
	if err := syncData(w.file); err != nil {
		return err
	}
	offset := w.end + headerSize
	for _, p := range parts {
		if p.Place != nil {
			p.Place.at.Store(&address{fileID{number: w.number}, offset})
		}
		offset += int64(len(p.Data))
	}
	w.end, w.partial = end, append(w.partial[:0], blocks[len(blocks)-len(blocks)%blockSize:]...)
	return nil
}

// put writes bytes that start with the partial block, and have room for one more.
func (w *segmentWriter) put(blocks []byte, large bool) error {
	if large && w.direct != nil {
		// Go puts a buffer of this size at the start of a page.
		_, err := w.direct.WriteAt(append(blocks, zeros[:-len(blocks)&(blockSize-1)]...), w.end-int64(len(w.partial)))
		if !errors.Is(err, syscall.EINVAL) { // which says that the disk wants other blocks
			return err
		}
	}
	_, err := w.file.WriteAt(blocks[len(w.partial):], w.end)
	return err
}

// release closes the segment, without the zeros at its end.
func (w *segmentWriter) release() error {
	if w.direct != nil {
		_ = w.direct.Close() // all of it is synced
	}
	return errors.Join(w.file.Truncate(w.end), w.file.Close())
}
