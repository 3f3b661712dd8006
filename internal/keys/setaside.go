package keys

import (
	"bytes"
	"errors"
	"io"
	"iter"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// Records are those of one table of a replica that a recovery has superseded.
type Records = iter.Seq2[wire.Item, error]

// RestoreChunks gives the ring the chunks that it lacks and may still need. A
// chunk never changes, so an old copy can undo no write.
func (t Task) RestoreChunks(chunks Records) (restored int, err error) {
	var sent pipeline
	for chunk, err := range chunks {
		if err != nil {
			return restored, err
		}
		op := wire.Op{Table: wire.Chunks, Op: kv.Op{Kind: kv.Put, Key: chunk.Key}}
		needed, err := t.needsChunk(chunk.Key)
		if err != nil {
			return restored, err
		}
		if needed {
			op.Value = bytes.Clone(chunk.Value)
			sent.push(t.start(op))
			restored++
		}
		if err := t.drain(&sent, maxWindow); err != nil {
			return restored, err
		}
	}
	return restored, t.drain(&sent, 0)
}

func (t Task) needsChunk(key string) (bool, error) {
	_, err := t.repeat(wire.Op{Table: wire.Chunks, Op: kv.Op{Kind: kv.Stat, Key: key}})
	if !errors.Is(err, kv.ErrNotFound) {
		return false, err
	}
	fate, err := t.fateOf(uploadOf(key))
	return fate != ended, err
}

// SetAside writes users' records as an export file. It leaves out the big values
// whose chunks the ring lacks, and returns their records.
func (t Task) SetAside(out io.Writer, records Records) (totals kv.Totals, incomplete []wire.Item, err error) {
	w, now := newFileWriter(out), t.rt.Clock()
	for item, err := range records {
		if err == nil && item.Leased {
			continue
		}
		if err == nil && item.Manifest {
			err = t.setAsideChunked(w, record{key: item.Key, expires: expiryOf(&item, now)}, item.Value)
		} else if err == nil {
			err = w.addInline(&item, now)
		}
		if errors.Is(err, errIncomplete) {
			item.Value = bytes.Clone(item.Value)
			incomplete = append(incomplete, item)
		} else if err != nil {
			return w.totals, nil, err
		}
	}
	return w.totals, incomplete, w.finish()
}

var errIncomplete = errors.New("the ring lacks a chunk")

func (t Task) setAsideChunked(w *fileWriter, r record, manifest []byte) error {
	// A record cannot be taken back once begun, so the value is tried first.
	whole, err := t.hasChunks(manifest)
	if err != nil {
		return err
	}
	if !whole {
		return errIncomplete
	}
	v, err := t.valueOf(wire.Result{Manifest: true, Result: kv.Result{Value: manifest}})
	if err != nil {
		return err
	}
	defer v.Close()
	if _, err := io.Copy(io.Discard, v); errors.Is(err, errChunkLost) {
		return errIncomplete
	} else if err != nil {
		return err
	}
	if _, err := v.Seek(0, io.SeekStart); err != nil {
		return err
	}
	r.size = v.Size
	return w.add(r, v)
}
