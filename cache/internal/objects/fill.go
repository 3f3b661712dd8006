package objects

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/kringle/kringle/internal/budget"
)

const (
	// ChunkSize is how much of a body is moved, and checked, at once.
	ChunkSize = 128 << 10
	// growStep is the room taken at once for a body of unknown length.
	growStep = 256 << 10
	// writeSize bounds one write. For a larger one Linux takes a large run of pages,
	// which a virtual machine may have to ask back from its host, at thrice the cost.
	writeSize = 32 << 10
	// maxUnchecked is the largest copy that is not synced, but checked whole when
	// it is first used after a restart. Most copies never see one.
	maxUnchecked = 256 << 20
)

var (
	errNoRoom    = errors.New("no room in the cache")
	errAbandoned = errors.New("nobody reads the download any more")
)

// Chunks recycles buffers of ChunkSize.
var Chunks = sync.Pool{New: func() any { return new([ChunkSize]byte) }}

// Resume fetches a body again from offset on, if its start has the checksum.
type Resume func(offset int64, sum uint32) (io.ReadCloser, error)

// state is how far a body has come.
type state struct {
	sums
	done bool
	err  error
	// unsynced is set while a power cut could still leave holes in the file.
	unsynced bool
	// unchecked is set if that stays so, and is left to a check after a restart.
	unchecked bool
	// overflow is set if err is the file's fault, not the download's.
	overflow *overflow
	// changed is closed when there is a newer state.
	changed chan struct{}
}

type progress struct {
	mu    sync.Mutex
	state state
}

func (p *progress) now() state {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

func (p *progress) publish(next state) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state.changed != nil {
		close(p.state.changed)
	}
	if !next.done {
		next.changed = make(chan struct{})
	}
	p.state = next
}

// Add stores a response while its body arrives, and returns a first reader. It
// returns nil, with body untouched, if the response is not to be kept. If room
// runs out half way, one reader takes over body and the others call resume.
// replaces, if not nil, goes once the body is whole.
func (s *Store) Add(head *Head, own bool, replaces *Reader, body io.ReadCloser, resume Resume) *Reader {
	if head.Length > s.Size {
		return nil
	}
	e := &entry{path: filepath.Join(s.dir, randomName()), head: head, own: own, holders: 1}
	if replaces != nil {
		e.replaces = replaces.entry
	}
	file, err := s.create(e.path)
	if err != nil {
		s.Logger.Warn("cannot cache an object", "error", err)
		return nil
	}
	e.progress.publish(state{})
	spare := s.Spare()
	s.mu.Lock()
	if s.wasPurged(head) || !s.reserve(e, footprint(max(head.Length, 0)), spare) {
		file.Close()
		s.trash = append(s.trash, e.path)
		s.unlock()
		return nil
	}
	s.list(e)
	first := s.reader(e, head)
	f := &filler{store: s, entry: e, own: own, length: head.Length, room: e.charge, file: file, body: body, resume: resume}
	s.unlock()
	s.fills.Go(f.run)
	return first
}

func (s *Store) create(path string) (*os.File, error) {
	// People empty a cache by removing its folder.
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

// filler copies a body to its file at the sender's pace, so that no reader can
// slow another.
type filler struct {
	store  *Store
	entry  *entry
	own    bool
	length int64
	room   int64 // reserved so far
	file   *os.File
	body   io.ReadCloser
	resume Resume
	state
}

func (f *filler) run() {
	s, e := f.store, f.entry
	budget.Cache.Add(1)
	defer budget.Cache.Release()
	f.err = f.copy()
	if f.overflow == nil {
		f.body.Close()
	}
	// A hole in a small body costs a download. In a large one it cuts a client off.
	f.done = true
	f.unchecked = f.size > maxSmall && f.size <= maxUnchecked && !f.own
	f.unsynced = f.size > maxSmall && !f.unchecked
	kept := f.settle()
	if kept && f.unsynced && f.file.Sync() == nil {
		f.unsynced = false
		e.progress.publish(f.state)
	}
	f.file.Close()
	if kept {
		s.save(e)
	}
	s.release(e)
}

func (f *filler) copy() error {
	chunk := Chunks.Get().(*[ChunkSize]byte)
	defer Chunks.Put(chunk)
	for f.size != f.length {
		p := chunk[:]
		if f.length >= 0 {
			p = p[:min(ChunkSize, f.length-f.size)]
		}
		n, err := f.body.Read(p)
		if failure := f.write(p[:n]); failure != nil {
			if !errors.Is(failure, errAbandoned) {
				f.overflow = newOverflow(p[:n], f.body, f.resume)
			}
			return failure
		}
		switch {
		case f.size == f.length: // the last bytes are published together with the end
		case errors.Is(err, io.EOF) && f.length < 0:
			return nil
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil:
			return err
		default:
			f.entry.progress.publish(f.state)
		}
	}
	return nil
}

func (f *filler) write(p []byte) error {
	if err := f.account(int64(len(p))); err != nil {
		return err
	}
	if err := writeInPieces(f.file, p); err != nil {
		f.store.Logger.Warn("cannot cache an object", "error", err)
		f.store.mu.Lock()
		f.store.promised += int64(len(p))
		f.store.unlock()
		return err
	}
	f.add(p)
	return nil
}

func writeInPieces(file *os.File, p []byte) error {
	for piece := range slices.Chunk(p, writeSize) {
		if _, err := file.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// account makes sure of the room for n more bytes.
func (f *filler) account(n int64) error {
	s, e := f.store, f.entry
	var spare int64
	grows := footprint(f.size+n) > f.room
	if grows {
		spare = s.Spare()
	}
	s.mu.Lock()
	defer s.unlock()
	// A body of unknown length may be endless. It is fetched only while someone
	// reads it, and may not push everything else out.
	if e.holders == 1 && n > 0 && (f.length < 0 || !e.listed) {
		s.drop(e)
		return errAbandoned
	}
	if grows {
		more := footprint(f.size+n) - f.room + min(f.size, growStep)
		if f.size+n > s.Size/2 || !s.reserve(e, more, spare) {
			return errNoRoom
		}
		f.room += more
	}
	s.promised -= n
	return nil
}

// settle ends the download for the store and its readers at once, and reports
// whether the object stays.
func (f *filler) settle() bool {
	s, e := f.store, f.entry
	s.mu.Lock()
	defer s.unlock()
	if f.err != nil {
		s.drop(e)
	}
	s.used -= f.room
	s.arriving -= f.room
	s.promised -= f.room - f.size
	e.whole = f.err == nil
	if e.listed {
		e.charge = footprint(f.size)
		s.complete(e)
	}
	e.replaces = nil
	e.progress.publish(f.state)
	return e.listed
}
