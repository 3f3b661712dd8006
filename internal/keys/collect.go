package keys

import (
	"errors"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// ended reports whether an upload's chunks may go. Only a linearizable "not
// found" says so: a record is written before its first chunk, and never twice.
func (t Task) ended(id string) (bool, error) {
	_, err := t.repeat(uploadOp(kv.Stat, id))
	if errors.Is(err, kv.ErrNotFound) {
		return true, nil
	}
	return false, err
}

// Collect removes the chunks of an upload, if it has ended. What it misses is
// left to Sweep.
func (t Task) Collect(id string) error {
	if ended, err := t.ended(id); !ended {
		return err
	}
	// Chunks are numbered from 0, and no hole is as long as a window.
	for index, found := int64(0), true; found; {
		var batch pipeline
		for ; len(batch) < maxWindow; index++ {
			batch.push(t.start(chunkOp(kv.Remove, id, index)))
		}
		var err error
		if found, err = t.finishRemoves(batch); err != nil {
			return err
		}
	}
	return nil
}

func (t Task) finishRemoves(batch pipeline) (found bool, err error) {
	for _, c := range batch {
		r, err := t.insist(c)
		if err != nil {
			return false, err
		}
		found = found || r.Existed
	}
	return found, nil
}

// Sweep removes the chunks at positions first to last whose uploads have ended:
// those that landed late, or whose collector died.
func (t Task) Sweep(first, last uint64) error {
	const pageSize = 256
	var failed error
	scan := wire.Op{Op: kv.Op{Kind: wire.Scan}, Table: wire.Chunks, From: first, Limit: pageSize}
	for page, err := range t.pages(scan, last) {
		if err != nil {
			return err
		}
		gone := map[string]bool{}
		var batch pipeline
		for _, chunk := range page {
			id := chunk.Key[:min(len(chunk.Key), wire.UploadIDSize)]
			if _, asked := gone[id]; !asked {
				// One upload out of reach must not keep the others' chunks.
				if gone[id], err = t.ended(id); err != nil {
					failed = err
				}
			}
			if gone[id] {
				batch.push(t.start(wire.Op{Table: wire.Chunks, Op: kv.Op{Kind: kv.Remove, Key: chunk.Key}}))
			}
		}
		if _, err := t.finishRemoves(batch); err != nil {
			return err
		}
	}
	return failed
}
