package objects

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/kringle/kringle/internal/budget"
)

// Reader reads one object, and waits for bytes that are still to arrive.
type Reader struct {
	Head *Head
	// FromMemory says that the body was in memory when it was opened.
	FromMemory bool

	store  *Store
	entry  *entry
	held   bool
	ctx    context.Context
	data   []byte // the whole body, or nil
	extent extent
	file   *os.File
	rest   io.ReadCloser // continues a body that overflowed
	pos    int64
	// chunk is the part of the file, from chunkAt on, that was checked last.
	chunk   []byte
	chunkAt int64
}

// reader needs the store's lock. A reader of memory need not hold the files.
func (s *Store) reader(e *entry, head *Head) *Reader {
	r := &Reader{Head: head, store: s, entry: e, ctx: context.Background(), data: e.data, FromMemory: e.seat != nil}
	if !r.FromMemory {
		r.held, r.data, r.extent = true, e.body, e.extent
		e.holders++
	}
	return r
}

// Another returns a second reader of the same object, from the start.
func (r *Reader) Another() *Reader {
	if !r.held {
		twin := *r
		twin.pos = 0
		return &twin
	}
	r.store.mu.Lock()
	defer r.store.unlock()
	return r.store.reader(r.entry, r.Head)
}

// Until makes waiting reads fail when ctx ends.
func (r *Reader) Until(ctx context.Context) { r.ctx = ctx }

// Progress returns how many bytes have arrived, and whether they are all.
func (r *Reader) Progress() (arrived int64, whole bool) {
	if r.data != nil {
		return int64(len(r.data)), true
	}
	body := r.entry.progress.now()
	return body.size, body.done && body.err == nil
}

// Length returns the body's length, or -1 while it is unknown.
func (r *Reader) Length() int64 {
	if arrived, whole := r.Progress(); whole {
		return arrived
	}
	return r.Head.Length
}

func (r *Reader) Read(p []byte) (int, error) {
	switch {
	case r.rest != nil:
		return r.rest.Read(p)
	case r.data != nil && r.pos >= int64(len(r.data)):
		return 0, io.EOF
	case r.data != nil:
		n := copy(p, r.data[r.pos:])
		r.pos += int64(n)
		return n, nil
	}
	body, err := r.await()
	switch {
	case err != nil:
		return 0, err
	case r.pos < body.size && body.done:
		part, err := r.checked(&body.sums, r.pos)
		n := copy(p, part)
		r.pos += int64(n)
		return n, err
	case r.pos < body.size: // just written, and so read from the system's memory
		n, err := r.readFile(p[:min(int64(len(p)), body.size-r.pos)], r.pos)
		r.pos += int64(n)
		return n, err
	case body.err == nil:
		return 0, io.EOF
	case body.overflow == nil || r.pos != body.size:
		return 0, body.err
	}
	rest, err := body.overflow.take(body.size, body.sum)
	if err != nil {
		return 0, err
	}
	r.rest = rest
	return rest.Read(p)
}

// await returns the body's state once there is more to read, or never will be.
func (r *Reader) await() (state, error) {
	body := r.entry.progress.now()
	for r.pos >= body.size && !body.done {
		select {
		case <-body.changed:
			body = r.entry.progress.now()
		case <-r.ctx.Done():
			return body, r.ctx.Err()
		}
	}
	return body, nil
}

// checked returns the body from pos to the end of that chunk. If the chunk is
// damaged it removes the object, so that the client's next try succeeds.
func (r *Reader) checked(body *sums, pos int64) ([]byte, error) {
	start := pos - pos%ChunkSize
	if r.chunk == nil || r.chunkAt != start {
		if err := r.readChunk(body, start); err != nil {
			if !errors.Is(err, os.ErrClosed) { // net/http may read ranges on after its client has gone
				r.condemn(err)
			}
			return nil, err
		}
	}
	return r.chunk[pos-start:], nil
}

func (r *Reader) readChunk(body *sums, start int64) error {
	size := int(min(ChunkSize, body.size-start))
	chunk := slices.Grow(r.chunk[:0], size)[:size]
	r.chunk = nil
	if _, err := r.readFile(chunk, start); err != nil {
		return err
	}
	if !body.match(int(start/ChunkSize), chunk) {
		return errDamaged
	}
	r.chunk, r.chunkAt = chunk, start
	return nil
}

func (r *Reader) readFile(p []byte, pos int64) (int, error) {
	if err := r.openFile(); err != nil {
		return 0, err
	}
	n, err := r.file.ReadAt(p, pos)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// Seek implements io.Seeker, for a body of known length.
func (r *Reader) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += r.pos
	case io.SeekEnd:
		offset += r.Length()
	}
	if offset < 0 || r.rest != nil {
		return r.pos, errors.New("cannot seek there")
	}
	r.pos = offset
	return offset, nil
}

// Close lets go of the object.
func (r *Reader) Close() error {
	if r.file != nil && r.file.Close() == nil {
		budget.Cache.Release()
	}
	if r.rest != nil {
		r.rest.Close()
	}
	if r.held {
		r.held = false
		r.store.release(r.entry)
	}
	return nil
}

// Settled waits for the end of the download, and reports whether the store holds it.
func (r *Reader) Settled(ctx context.Context) bool {
	for body := r.entry.progress.now(); !body.done; body = r.entry.progress.now() {
		select {
		case <-body.changed:
		case <-ctx.Done():
			return false
		}
	}
	r.store.mu.Lock()
	defer r.store.unlock()
	return r.entry.whole && r.entry.listed
}
