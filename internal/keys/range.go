package keys

import (
	"bytes"
	"cmp"
	"errors"
	"iter"
	"math"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// Range implements kv.Ranger's Range.
func (t Task) Range(r kv.Range) iter.Seq2[kv.Item, error] {
	return func(yield func(kv.Item, error) bool) {
		if err := t.yieldSorted(r, func(item kv.Item) bool { return yield(item, nil) }); err != nil {
			yield(kv.Item{}, err)
		}
	}
}

func (t Task) yieldSorted(r kv.Range, yield func(kv.Item) bool) error {
	if err := CheckRange(r); err != nil {
		return err
	}
	m := merge{Task: t, values: r.Values, wanted: cmp.Or(r.Limit, math.MaxInt)}
	if err := m.begin(boundsOf(r)); err != nil {
		return err
	}
	for m.wanted > 0 {
		found, err := m.next()
		if found == nil {
			return err
		}
		item, err := t.complete(found, r.Values)
		if errors.Is(err, kv.ErrNotFound) {
			continue
		}
		if err != nil || !yield(item) {
			return err
		}
		m.wanted--
	}
	return nil
}

// complete gets a value that was too long for its page. The key may have changed since.
func (t Task) complete(found *wire.Item, values bool) (kv.Item, error) {
	if values && !found.Manifest && int64(len(found.Value)) < found.Size {
		r, err := t.repeat(wire.Op{Op: kv.Op{Kind: kv.Get, Key: found.Key}})
		if err != nil {
			return kv.Item{}, err
		}
		found = &wire.Item{Key: found.Key, Value: r.Value, Size: r.Size, Version: r.Version, TTL: r.TTL, Manifest: r.Manifest}
	}
	item := kv.Item{Entry: entryOf(found)}
	if values && !found.Manifest {
		// A replica in this process may share the bytes. An empty value is not nil.
		item.Value = append([]byte{}, found.Value...)
	}
	return item, nil
}

// CheckRange says what is wrong with a range, if anything.
func CheckRange(r kv.Range) error {
	if r.Limit < 0 {
		return invalid("the limit is %d; give a number above 0, or none", r.Limit)
	}
	return cmp.Or(checkLength("prefix", r.Prefix), checkLength("start", r.From), checkLength("start", r.After), checkLength("end", r.Before))
}

// boundsOf reduces all that a range says of names to two of them.
func boundsOf(r kv.Range) wire.Names {
	names := wire.Names{From: max(r.Prefix, r.From), Before: r.Before}
	if r.After != "" {
		names.From = max(names.From, r.After+"\x00")
	}
	end := []byte(r.Prefix)
	for bytes.HasSuffix(end, []byte{0xff}) {
		end = end[:len(end)-1]
	}
	if len(end) > 0 {
		end[len(end)-1]++
		names.Before = min(string(end), cmp.Or(r.Before, string(end)))
	}
	return names
}
