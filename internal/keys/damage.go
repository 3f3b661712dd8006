package keys

import (
	"errors"
	"iter"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// hasChunks reports whether the ring has every chunk that a manifest names.
func (t Task) hasChunks(encoded []byte) (bool, error) {
	m, unreadable := decodeManifest(encoded)
	var asked pipeline
	for next := int64(0); next*m.stride < m.size || len(asked) > 0; {
		for ; len(asked) < maxWindow && next*m.stride < m.size; next++ {
			asked.push(t.start(chunkOp(kv.Stat, m.upload, next)))
		}
		r, err := t.insist(asked.pop())
		if r.Status == wire.NotFound || r.Status == wire.Damaged {
			return false, nil
		}
		if err != nil {
			return false, err
		}
	}
	return unreadable == nil, nil
}

// isDamaged reports whether a big value lacks a chunk, and is still its key's value.
func (t Task) isDamaged(item *wire.Item) (bool, error) {
	if whole, err := t.hasChunks(item.Value); whole || err != nil {
		return false, err
	}
	// The chunks of a value that was replaced meanwhile are rightly gone.
	r, err := t.repeat(wire.Op{Op: kv.Op{Kind: kv.Stat, Key: item.Key}})
	if errors.Is(err, kv.ErrNotFound) {
		return false, nil
	}
	return err == nil && r.Manifest && string(r.Value) == string(item.Value), err
}

// Damaged yields the keys whose values lack a chunk, as after a recovery.
func (t Task) Damaged() iter.Seq2[kv.Entry, error] {
	return func(yield func(kv.Entry, error) bool) {
		for item, err := range t.items("") {
			damaged := false
			if err == nil && item.Manifest {
				damaged, err = t.isDamaged(item)
			}
			if err != nil {
				yield(kv.Entry{}, err)
				return
			}
			if damaged && !yield(entryOf(item), nil) {
				return
			}
		}
	}
}
