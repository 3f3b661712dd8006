package keys

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	// uploadLease is how long chunks outlive a writer or reader that has died.
	uploadLease = 30 * time.Second
	// keepEvery leaves a reader two looks within the grace of a superseded value.
	keepEvery = wire.ReaderGrace / 3
	// abortDelay lets chunks in flight land before the collector looks for them.
	abortDelay = time.Second
)

func uploadOp(kind kv.Kind, id string) wire.Op {
	return wire.Op{Table: wire.Uploads, Op: kv.Op{Kind: kind, Key: id}}
}

// uploadOf returns the upload ID with which a chunk's key starts.
func uploadOf(chunk string) string { return chunk[:min(len(chunk), wire.UploadIDSize)] }

// uploadGeneration returns the generation that the arc had when the upload began.
// An ID is the key's position, that generation, and 12 random bytes. The first
// release drew the generation's bytes at random too, which errs towards keeping.
func uploadGeneration(id string) uint32 {
	if len(id) < wire.UploadIDSize {
		return 0
	}
	return binary.BigEndian.Uint32([]byte(id[8:12]))
}

// generation returns that of the arc at a position.
func (t Task) generation(position uint64) (uint32, error) {
	r, err := t.repeat(wire.Op{Op: kv.Op{Kind: wire.Poll}, From: position})
	return wire.GenerationOf(r.Version), err
}

// openUpload records a new upload in the arc of key. No chunk may be written
// before it succeeds, or the collector would take the chunk for an orphan.
func (t Task) openUpload(key string) (id string, err error) {
	position := wire.Position(wire.Users, key)
	generation, err := t.generation(position)
	if err != nil {
		return "", err
	}
	b := binary.BigEndian.AppendUint64(nil, position)
	b = binary.BigEndian.AppendUint32(b, generation)
	b = binary.BigEndian.AppendUint32(b, uint32(t.rt.Random()))
	b = binary.BigEndian.AppendUint64(b, t.rt.Random())
	op := uploadOp(kv.Put, string(b))
	op.Value, op.TTL, op.If = []byte{wire.UploadOpen}, uploadLease, kv.IfAbsent
	// The condition keeps a late first try from reopening a committed upload.
	if r, err := t.repeat(op); err != nil && r.Status != wire.ConditionFailed {
		return "", notDone(err)
	}
	return op.Key, nil
}

// keep renews an upload's record while it is open or superseded. It is a task of
// its own because a writer or reader may wait for its user for any time.
func (t Task) keep(id string) (stop func()) {
	return t.spawn(func(t Task) {
		for t.Sleep(keepEvery) == nil {
			r, err := t.once(uploadOp(kv.Get, id))
			if errors.Is(err, kv.ErrNotFound) {
				return
			}
			if err == nil && !hasState(r, wire.UploadCommitted) && r.TTL < uploadLease*3/4 {
				// Without the condition, a late renewal would make a committed value expire.
				op := uploadOp(kv.Touch, id)
				op.TTL, op.If, op.Version = uploadLease, kv.IfVersion, r.Version
				_, _ = t.once(op) // The next round tries again.
			}
		}
	})
}

// abort ends an upload unless it was committed after all. If that fails, the
// record expires by itself.
func (t Task) abort(id string) {
	t.spawn(func(t Task) {
		if t.Sleep(abortDelay) != nil {
			return
		}
		if r, err := t.once(uploadOp(kv.Get, id)); err == nil && hasState(r, wire.UploadOpen) {
			op := uploadOp(kv.Remove, id)
			op.If, op.Version = kv.IfVersion, r.Version
			_, _ = t.once(op)
		}
	})
}

func hasState(record wire.Result, state wire.UploadState) bool {
	return len(record.Value) > 0 && record.Value[0] == state
}
