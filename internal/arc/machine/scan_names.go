package machine

import (
	"slices"
	"strings"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// fillByName reads a page in the order of names.
func (p *page) fillByName(view store.View, region Region, named bool) error {
	bounds := p.op.Names
	p.room = min(p.room, int(bounds.Bytes))
	longest := p.room
	// The index may hold mostly other arcs' names. If the caller needs more, it asks again.
	stride := 64 * (p.maxItems() + 4)
	visit := func(n name) bool {
		if p.seen > 0 && p.full() || p.seen == stride {
			p.Result.Next = n.key
			return false
		}
		p.seen++
		if !region.Arc.Contains(n.position) || !p.selects(n) {
			return true
		}
		var v store.Value
		v, p.err = region.Space.lookup(view, n, store.Head)
		if p.err == nil && p.op.Values && len(v.Data) < v.Size && v.Size <= longest {
			v, p.err = region.Space.lookup(view, n, store.Whole)
		}
		if p.err == nil && v.Data != nil {
			p.take(n, v)
		}
		return p.err == nil
	}
	if named {
		return region.Space.scanNames(view, bounds, visit)
	}
	return p.visitWithoutIndex(view, region, visit)
}

// visitWithoutIndex serves while the index is being built, by passing over all records.
func (p *page) visitWithoutIndex(view store.View, region Region, visit func(name) bool) error {
	// One more than a page takes tells where the next one starts.
	keep := p.maxItems() + 1
	var least []name
	trim := func() {
		slices.SortFunc(least, func(a, b name) int { return strings.Compare(a.key, b.key) })
		least = least[:min(len(least), keep)]
	}
	err := region.scan(view, region.first(wire.Users), store.KeyOnly, func(n name, _ store.Value) bool {
		if p.selects(n) {
			least = append(least, n)
		}
		if len(least) == 2*keep {
			trim()
		}
		return true
	})
	trim()
	for i, n := range least {
		if i == keep-1 {
			p.Result.Next = n.key
			break
		}
		if !visit(n) {
			break
		}
	}
	return err
}
