package keys

import (
	"errors"
	"iter"
	"maps"
	"math"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	defaultCount = 1000
	// maxScanSteps bounds the work of one Scan for a rare prefix.
	maxScanSteps = 64
	// arcsAhead is how many arcs a List of all keys asks at once.
	arcsAhead = 16
)

var errBackwards = invalid("a replica answered for the wrong part of the ring; check that all peers run the same version")

// pages yields what a scan finds up to position last, or a little beyond. The
// next page is on its way while the caller works on one.
func (t Task) pages(scan wire.Op, last uint64) iter.Seq2[[]wire.Item, error] {
	return t.pagesAhead(scan, last, 1)
}

// pagesAhead is pages, but while each arc fits one page it asks several at once.
func (t Task) pagesAhead(scan wire.Op, last uint64, arcs int) iter.Seq2[[]wire.Item, error] {
	return func(yield func([]wire.Item, error) bool) {
		asked := map[uint64]*call{}
		ask := func(from uint64) {
			if asked[from] == nil {
				op := scan
				op.From = from
				asked[from] = t.start(op)
			}
		}
		ask(scan.From)
		for from, more := scan.From, true; more; {
			r, err := t.insist(asked[from])
			if err == nil && r.Last < from {
				err = errBackwards
			}
			if err != nil {
				yield(nil, err)
				return
			}
			maps.DeleteFunc(asked, func(position uint64, _ *call) bool { return position <= r.Last })
			wholeArc, width := from == r.Arc.First() && r.Last == r.Arc.Last(), r.Last-from+1
			from, more = r.Last+1, r.Last < last
			if more {
				ask(from)
			}
			// The next arcs are most likely as wide as this one.
			for next := from + width; more && wholeArc && len(asked) < arcs && from < next && next <= last; next += width {
				ask(next)
			}
			if !yield(r.Items, nil) {
				return
			}
		}
	}
}

func entryOf(item *wire.Item) kv.Entry {
	return kv.Entry{Key: item.Key, Version: item.Version, Size: sizeOf(item), TTL: item.TTL}
}

// List implements kv.Store's List.
func (t Task) List(prefix string) iter.Seq2[kv.Entry, error] {
	return func(yield func(kv.Entry, error) bool) {
		// All keys are read faster in the order in which they are stored.
		if prefix == "" {
			t.listAfter("", "", yield)
			return
		}
		last := ""
		for item, err := range t.Range(kv.Range{Prefix: prefix}) {
			if errors.Is(err, kv.ErrTooNew) {
				t.listAfter(prefix, last, yield)
				return
			}
			if !yield(item.Entry, err) {
				return
			}
			last = item.Key
		}
	}
}

// listAfter passes over all of the ring's keys, which peers of every level can do.
func (t Task) listAfter(prefix, after string, yield func(kv.Entry, error) bool) {
	for item, err := range t.items(prefix) {
		if (err != nil || item.Key > after) && !yield(entryOf(item), err) {
			return
		}
	}
}

// items yields the users' records with a prefix. An error comes last, with an empty item.
func (t Task) items(prefix string) iter.Seq2[*wire.Item, error] {
	return func(yield func(*wire.Item, error) bool) {
		scan := wire.Op{Op: kv.Op{Kind: wire.Scan, Key: prefix}}
		for page, err := range t.pagesAhead(scan, math.MaxUint64, arcsAhead) {
			if err != nil {
				yield(new(wire.Item), err)
				return
			}
			for i := range page {
				if !yield(&page[i], nil) {
					return
				}
			}
		}
	}
}

// Scan implements kv.Store's Scan. A cursor is a position on the ring.
func (t Task) Scan(prefix string, cursor uint64, count int) (page []kv.Entry, next uint64, err error) {
	if err := checkLength("prefix", prefix); err != nil {
		return nil, 0, err
	}
	if count <= 0 {
		count = defaultCount
	}
	count = min(count, wire.MaxPage)
	for range maxScanSteps {
		r, err := t.repeat(wire.Op{Op: kv.Op{Kind: wire.Scan, Key: prefix}, From: cursor, Limit: uint32(count - len(page))})
		if err != nil {
			return nil, 0, err
		}
		if r.Last < cursor {
			return nil, 0, errBackwards
		}
		for i := range r.Items {
			page = append(page, entryOf(&r.Items[i]))
		}
		if cursor = r.Last + 1; cursor == 0 || len(page) >= count {
			break
		}
	}
	return page, cursor, nil
}
