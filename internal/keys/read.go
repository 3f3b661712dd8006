package keys

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// errChunkLost is never ErrNotFound: the key was there.
var errChunkLost = fmt.Errorf("%w: part of the value is gone or damaged; "+
	"read it again if it was replaced meanwhile, and otherwise start the peers that a recovery left out, or put it again", kv.ErrUnavailable)

// Do implements kv.Store's Do.
func (t Task) Do(op kv.Op) (kv.Result, error) {
	if err := Check(op); err != nil {
		return kv.Result{}, err
	}
	if len(op.Value) > t.inline {
		return t.writeChunked(op, bytes.NewReader(op.Value))
	}
	r, err := t.onceWithLease(wire.Op{Op: op})
	if err != nil || !r.Manifest || op.Kind != kv.Get {
		return plainResult(&r, err)
	}
	v, err := t.valueOf(r)
	if err != nil {
		return kv.Result{}, err
	}
	return Buffer(v)
}

// Buffer reads a value into a get's result, and closes it.
func Buffer(v *kv.Value) (kv.Result, error) {
	defer v.Close()
	if v.Size > kv.MaxBuffered {
		return kv.Result{}, errOverBuffered
	}
	data := make([]byte, v.Size)
	if _, err := io.ReadFull(v, data); err != nil {
		return kv.Result{}, err
	}
	return kv.Result{Value: data, Version: v.Version, Size: v.Size, TTL: v.TTL, ExpireAt: v.ExpireAt, Leased: v.Leased}, nil
}

// plainResult replaces a manifest with the size of its value.
func plainResult(r *wire.Result, err error) (kv.Result, error) {
	if err == nil && r.Manifest {
		var m manifest
		m, err = decodeManifest(r.Value)
		r.Value, r.Size = nil, m.size
	}
	return r.Result, err
}

// Open implements kv.Store's Open. The value is read as part of this task.
func (t Task) Open(op kv.Op) (*kv.Value, error) {
	op = kv.Op{Kind: kv.Get, Key: op.Key, Stale: op.Stale}
	if err := Check(op); err != nil {
		return nil, err
	}
	r, err := t.once(wire.Op{Op: op})
	if err != nil {
		return nil, err
	}
	return t.valueOf(r)
}

func (t Task) valueOf(r wire.Result) (*kv.Value, error) {
	v := &kv.Value{Version: r.Version, TTL: r.TTL, ExpireAt: r.ExpireAt, Leased: r.Leased}
	if !r.Manifest {
		v.ReadSeekCloser, v.Size = inlineReader{bytes.NewReader(r.Value)}, int64(len(r.Value))
		return v, nil
	}
	m, err := decodeManifest(r.Value)
	if err != nil {
		return nil, err
	}
	if err := t.transfers.take(1); err != nil {
		return nil, err
	}
	stop := t.keep(m.upload)
	room := &loan{from: &t.chunks}
	release := sync.OnceFunc(func() {
		stop()
		room.close()
		t.transfers.give(1)
	})
	v.ReadSeekCloser, v.Size = &chunkReader{task: t, manifest: m, release: release, room: room}, m.size
	return v, nil
}

type inlineReader struct{ *bytes.Reader }

func (inlineReader) Close() error { return nil }

// chunkReader reads a chunked value, with some chunks asked for ahead.
type chunkReader struct {
	task Task
	manifest
	release func()

	offset int64
	// rest is the part of the current chunk from offset on.
	rest []byte
	// ahead holds the reads of the chunks before number next.
	ahead pipeline
	next  int64
	// run counts the chunks read since the last seek. Reading ahead grows with
	// it, so a short range costs one chunk.
	run  int
	line pace
	room *loan
}

func (c *chunkReader) Read(p []byte) (int, error) {
	if c.offset >= c.size {
		return 0, io.EOF
	}
	if len(c.rest) == 0 {
		if err := c.load(); err != nil {
			c.ahead, c.run = nil, 0
			return 0, err
		}
	}
	n := copy(p, c.rest)
	c.rest, c.offset = c.rest[n:], c.offset+int64(n)
	return n, nil
}

func (c *chunkReader) load() error {
	index := c.offset / c.stride
	if len(c.ahead) == 0 {
		c.next = index
	}
	// Chunks that were asked for already stay borrowed.
	window := c.room.window(max(min(2*c.run+1, c.task.window(), c.line.window()), len(c.ahead)))
	for ; len(c.ahead) < window && c.next*c.stride < c.size; c.next++ {
		// A chunk never changes, so any copy that passes its checksum will do.
		op := chunkOp(kv.Get, c.upload, c.next)
		op.Stale = true
		c.ahead.push(c.task.start(op))
	}
	c.run++
	first := c.ahead.pop()
	r, err := c.task.wait(first)
	c.line.note(first)
	data, sound := c.payload(index, first.op.Key, r.Value)
	if !sound && first.ended {
		r, err = c.task.repeat(chunkOp(kv.Get, c.upload, index))
		data, sound = c.payload(index, first.op.Key, r.Value)
	}
	if err != nil && !errors.Is(err, kv.ErrNotFound) {
		return err
	}
	if !sound {
		return errChunkLost
	}
	c.rest = data[c.offset-index*c.stride:]
	return nil
}

func (c *chunkReader) payload(index int64, key string, chunk []byte) (data []byte, sound bool) {
	n := min(c.stride, c.size-index*c.stride)
	if int64(len(chunk)) != n+sumSize {
		return nil, false
	}
	return chunk[:n], chunkSum(key, chunk[:n]) == binary.BigEndian.Uint32(chunk[n:])
}

func (c *chunkReader) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += c.offset
	case io.SeekEnd:
		offset += c.size
	}
	if offset < 0 || whence < io.SeekStart || whence > io.SeekEnd {
		return 0, fmt.Errorf("%w: seeking to %d: %w", kv.ErrInvalid, offset, fs.ErrInvalid)
	}
	if offset != c.offset {
		c.offset, c.rest, c.ahead, c.run = offset, nil, nil, 0
	}
	return offset, nil
}

// Close may run during a Read, as it does when a request is cancelled.
func (c *chunkReader) Close() error {
	c.release()
	return nil
}
