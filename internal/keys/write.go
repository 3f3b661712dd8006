package keys

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// Write implements kv.Store's Write.
func (t Task) Write(op kv.Op, r io.Reader, size int64) (kv.Result, error) {
	op.Kind, op.Value = kv.Put, nil
	if err := Check(op); err != nil {
		return kv.Result{}, err
	}
	if size > kv.MaxValue {
		return kv.Result{}, errOverMax
	}
	if size < kv.UnknownSize {
		return kv.Result{}, invalid("a value cannot have %d bytes", size)
	}
	if size != kv.UnknownSize {
		r = &exactly{r, size}
	}
	if size > int64(t.inline) {
		return t.writeChunked(op, r)
	}
	head, err := t.readHead(r, size)
	if err != nil {
		return kv.Result{}, unreadable(err)
	}
	if len(head) > t.inline {
		return t.writeChunked(op, io.MultiReader(bytes.NewReader(head), r))
	}
	op.Value = head
	result, err := t.onceWithLease(wire.Op{Op: op})
	return result.Result, err
}

// readHead reads a value that fits in one record, or else one byte more than that.
func (t Task) readHead(r io.Reader, size int64) ([]byte, error) {
	if size == kv.UnknownSize {
		return io.ReadAll(io.LimitReader(r, int64(t.inline)+1))
	}
	head := make([]byte, size)
	_, err := io.ReadFull(r, head)
	return head, err
}

func (t Task) writeChunked(op kv.Op, r io.Reader) (kv.Result, error) {
	if err := t.transfers.take(1); err != nil {
		return kv.Result{}, err
	}
	defer t.transfers.give(1)
	if version, err := t.precheck(op); err != nil {
		return kv.Result{Version: version}, err
	}
	id, err := t.openUpload(op.Key)
	if err != nil {
		return kv.Result{}, err
	}
	defer t.keep(id)()

	m, err := t.sendChunks(id, r)
	if err != nil {
		t.abort(id)
		return kv.Result{}, err
	}
	op.Value = m.encode()
	result, err := t.commit(op)
	if err != nil {
		t.abort(id)
		return kv.Result{Version: result.Version}, err
	}
	result.Size = m.size
	return result.Result, nil
}

// commit puts a manifest. It does not let a full queue waste a whole upload.
func (t Task) commit(op kv.Op) (wire.Result, error) {
	for end := t.Now() + patience; ; {
		r, err := t.onceWithLease(wire.Op{Op: op, Manifest: true})
		if r.Status != wire.Busy || t.Now() >= end || t.Sleep(retryPause) != nil {
			return r, err
		}
	}
}

// precheck spares the upload if the condition already fails. The commit checks
// it again.
func (t Task) precheck(op kv.Op) (kv.Version, error) {
	if _, err := t.join(&op); err != nil || op.If == kv.Always {
		return 0, err
	}
	r, err := t.repeat(wire.Op{Op: kv.Op{Kind: kv.Stat, Key: op.Key}})
	exists := err == nil
	if r.Status == wire.NotFound {
		r.Version = 0
	} else if err != nil {
		return 0, err
	}
	if exists == (op.If == kv.IfAbsent) || op.If == kv.IfVersion && r.Version != op.Version {
		return r.Version, &failure{status: wire.ConditionFailed, key: op.Key, version: r.Version}
	}
	return 0, nil
}

// sendChunks stores all of r. No chunk is sent until the one maxWindow before it
// is stored, which tells the collector where a broken upload ends.
func (t Task) sendChunks(id string, r io.Reader) (manifest, error) {
	m := manifest{upload: id, stride: int64(t.inline - sumSize)}
	var sent pipeline
	var line pace
	room := loan{from: &t.chunks}
	defer room.close()
	for index, more := int64(0), true; more; index++ {
		chunk := make([]byte, t.inline)
		n, err := fill(r, chunk[:m.stride])
		if more = err == nil; !more && err != io.EOF { //nolint:errorlint // A wrapped EOF is a failure.
			return m, unreadable(err)
		}
		if m.size += int64(n); m.size > kv.MaxValue {
			return m, errOverMax
		}
		if n > 0 {
			op := chunkOp(kv.Put, id, index)
			op.Value = binary.BigEndian.AppendUint32(chunk[:n], chunkSum(op.Key, chunk[:n]))
			sent.push(t.start(op))
		}
		for len(sent) >= room.window(min(t.window(), line.window())) {
			oldest := sent.pop()
			if _, err := t.insist(oldest); err != nil {
				return m, notDone(err)
			}
			line.note(oldest)
		}
	}
	return m, notDone(t.drain(&sent, 0))
}

// fill is io.ReadFull, but tells the end of r from a reader that failed with
// io.ErrUnexpectedEOF, as the body of a broken request does.
func fill(r io.Reader, buf []byte) (n int, err error) {
	for n < len(buf) && err == nil {
		var got int
		got, err = r.Read(buf[n:])
		n += got
	}
	return n, err
}

// unreadable keeps the reader's own kind of error, such as a broken request's.
func unreadable(err error) error {
	return fmt.Errorf("nothing was stored, as reading the value failed: %w", err)
}

// exactly reads a given number of bytes, and fails if there are fewer.
type exactly struct {
	r    io.Reader
	left int64
}

func (e *exactly) Read(p []byte) (int, error) {
	if e.left == 0 {
		return 0, io.EOF
	}
	n, err := e.r.Read(p[:min(int64(len(p)), e.left)])
	if e.left -= int64(n); errors.Is(err, io.EOF) && e.left > 0 {
		err = fmt.Errorf("%w, %d bytes short", io.ErrUnexpectedEOF, e.left)
	}
	return n, err
}
