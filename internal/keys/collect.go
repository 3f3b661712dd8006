package keys

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// fate is what has become of an upload.
type fate uint8

const (
	// inUse has its record. An upload whose record is out of reach counts as such.
	inUse fate = iota
	// ended has none, so its chunks may go. Only a linearizable "not found" says
	// so: a record is written before its first chunk, and never twice.
	ended
	// stranded has no record, but its arc was recovered after it began. The record
	// and the manifest may be on a lost peer, which needs the chunks if it returns.
	stranded
)

func (t Task) recordGone(id string) (bool, error) {
	_, err := t.repeat(uploadOp(kv.Stat, id))
	if errors.Is(err, kv.ErrNotFound) {
		return true, nil
	}
	return false, err
}

func (t Task) fateOf(id string) (fate, error) {
	if gone, err := t.recordGone(id); !gone {
		return inUse, err
	}
	// This is asked second, so it shows any recovery that took the record.
	generation, err := t.generation(wire.Position(wire.Uploads, id))
	switch {
	case err != nil:
		return inUse, err
	case generation == 0 || generation == uploadGeneration(id):
		return ended, nil
	}
	// A copy that was saved from a damaged disk may have the manifest without the record.
	if named, err := t.manifestNames(id); named || err != nil {
		return inUse, err
	}
	return stranded, nil
}

// manifestNames reports whether the value of the upload's key is made of its chunks.
func (t Task) manifestNames(id string) (bool, error) {
	r, err := t.repeat(wire.Op{Op: kv.Op{Kind: wire.Scan}, From: wire.Position(wire.Uploads, id), Limit: 1})
	return slices.ContainsFunc(r.Items, func(item wire.Item) bool { return item.Manifest && uploadOf(string(item.Value)) == id }), err
}

// Collect removes the chunks of an upload whose record an arc has just removed.
// What it misses is left to Sweep.
func (t Task) Collect(id string) error {
	if gone, err := t.recordGone(id); !gone {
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
	_, err := t.sweep(first, last, false)
	return err
}

// Stranded returns the size of the chunks that are kept only in case a peer
// returns which was lost before a recovery. With discard it removes them.
func (t Task) Stranded(discard bool) (bytes int64, err error) {
	return t.sweep(0, math.MaxUint64, discard)
}

func (t Task) sweep(first, last uint64, discard bool) (strandedBytes int64, failed error) {
	const pageSize = 256
	scan := wire.Op{Op: kv.Op{Kind: wire.Scan}, Table: wire.Chunks, From: first, Limit: pageSize}
	for page, err := range t.pages(scan, last) {
		if err != nil {
			return strandedBytes, err
		}
		fates := map[string]fate{}
		var batch pipeline
		for _, chunk := range page {
			id := uploadOf(chunk.Key)
			if _, asked := fates[id]; !asked {
				// One upload out of reach must not keep the others' chunks.
				fates[id], err = t.fateOf(id)
				failed = cmp.Or(failed, err)
			}
			if fates[id] == stranded {
				strandedBytes += chunk.Size
			}
			if fates[id] == ended || fates[id] == stranded && discard {
				batch.push(t.start(wire.Op{Table: wire.Chunks, Op: kv.Op{Kind: kv.Remove, Key: chunk.Key}}))
			}
		}
		if _, err := t.finishRemoves(batch); err != nil {
			return strandedBytes, err
		}
	}
	return strandedBytes, failed
}
