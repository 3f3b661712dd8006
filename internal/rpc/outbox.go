package rpc

import (
	"io"
	"runtime"
	"sync"

	"github.com/kringle/kringle/internal/codec"
)

// keptBuffer is the size of the largest buffer that outlives its burst.
const keptBuffer = 1 << 20

// Outbox gathers the frames of many goroutines into few writes. Its users bound
// it, by Backlog.
type Outbox struct {
	mu   sync.Mutex
	more sync.Cond
	// spare is the page that is being written, or else empty.
	queue, spare *codec.Page
	// w is nil until Run, and while a write is under way.
	w io.Writer
	// taken counts the bytes that were handed to w, and written those it is done with.
	taken, written int64
	closed         bool
	err            error
}

// NewOutbox returns an Outbox that queues until Run.
func NewOutbox() *Outbox {
	o := &Outbox{queue: new(codec.Page), spare: new(codec.Page)}
	o.more.L = &o.mu
	return o
}

// Add queues a frame, and returns its offset in the stream. Follow it with Kick
// or Flush. Nobody may change the frame's byte slices afterwards.
func (o *Outbox) Add(v codec.Coder) int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	start := o.queue.Len()
	if !o.closed {
		o.queue.Add(v.Code)
	}
	return o.taken + int64(start)
}

// Kick has Run write the queue. It never blocks.
func (o *Outbox) Kick() { o.more.Signal() }

// Flush writes the queue on this goroutine, which saves a lone caller the switch
// to another. It is Kick if a write is under way or the queue is over limit.
func (o *Outbox) Flush(limit int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.writable() && o.queue.Len() <= limit {
		o.write()
	}
	if o.queue.Len() > 0 || o.closed {
		o.more.Signal()
	}
}

// Backlog returns the number of bytes that are not written yet.
func (o *Outbox) Backlog() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.queue.Len() + int(o.taken-o.written)
}

// Written returns the offset up to which the stream has been written.
func (o *Outbox) Written() int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.written
}

// Open reports whether frames are still taken.
func (o *Outbox) Open() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return !o.closed
}

// Run writes to w until that fails, or until Close and all is written. After
// each write it calls wrote, if that is set.
func (o *Outbox) Run(w io.Writer, wrote func()) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.w = w
	for !o.closed || o.queue.Len() > 0 {
		if !o.writable() {
			o.more.Wait()
			continue
		}
		// Goroutines that are ready to run have frames for this write too.
		o.mu.Unlock()
		runtime.Gosched()
		o.mu.Lock()
		if o.writable() {
			o.write()
		}
		if wrote != nil {
			o.mu.Unlock()
			wrote()
			o.mu.Lock()
		}
	}
	return o.err
}

func (o *Outbox) writable() bool { return o.w != nil && o.queue.Len() > 0 }

// write is called with the lock, and does without it while it waits.
func (o *Outbox) write() {
	w, batch := o.w, o.queue
	o.w, o.queue, o.spare = nil, o.spare, batch
	o.taken += int64(batch.Len())
	o.mu.Unlock()
	var err error
	for piece := range batch.Pieces() {
		if _, err = w.Write(piece); err != nil {
			break
		}
	}
	if batch.Cut(codec.Mark{}); cap(batch.Buf) > keptBuffer {
		batch.Buf = nil
	}
	o.mu.Lock()
	o.w, o.written = w, o.taken
	if err != nil {
		o.closed, o.err, o.queue = true, err, new(codec.Page)
	}
}

// Close drops later frames, and lets Run return.
func (o *Outbox) Close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.more.Signal()
}

// Abort is Close that drops the queue too. It returns the offset from which no
// frame has left this process, or ever will.
func (o *Outbox) Abort() int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed, o.queue = true, new(codec.Page)
	o.more.Signal()
	return o.taken
}
