package arc

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

const trashPage = 4096

// trash is records that belong to no replica. It is noted in the commit that
// orphans them, and they are deleted bit by bit.
type trash struct {
	arc   wire.Arc
	space space
	// setAside asks for a copy first, because a recovery has superseded them.
	setAside bool

	// inUse says that a snapshot is still being written here.
	inUse bool
	// Cleaning goes on from these keys.
	record name
	expiry string
}

func (t *trash) Code(c *codec.Codec) {
	t.arc.Code(c)
	codec.Uint(c, &t.space)
	c.Flags(&t.setAside)
}

func (t *trash) key() string { return arcKey(trashTag, t.arc, uint32(t.space)) }

type trashHeap struct {
	h        *Host
	heap     []*trash
	cleaning bool
}

func (th *trashHeap) add(t *trash) {
	th.heap = append(th.heap, t)
	th.h.state.Put(t.key(), codec.Append(nil, t))
	th.h.saveSoon()
}

func (th *trashHeap) remove(t *trash) {
	th.heap = slices.DeleteFunc(th.heap, func(other *trash) bool { return other == t })
	th.h.state.Delete(t.key())
	th.h.saveSoon()
}

func (th *trashHeap) inUse() (n int) {
	for _, t := range th.heap {
		if t.inUse {
			n++
		}
	}
	return n
}

// clean works through the heap, a page and a commit at a time.
func (th *trashHeap) clean() {
	i := slices.IndexFunc(th.heap, func(t *trash) bool { return !t.inUse })
	if th.cleaning || i < 0 {
		return
	}
	th.cleaning = true
	h, t, view := th.h, th.heap[i], th.h.state.View()
	now := millis(h.env.Clock().UnixMilli())
	var keys []string
	var err error
	h.disk.Background(func() {
		defer view.Close()
		if !t.setAside {
			keys = t.nextPage(view)
		} else if h.config.SetAside != nil {
			err = t.save(view, h.config, now)
		}
	}, func() {
		switch {
		case err != nil:
			h.config.Logger.Error("could not set a superseded replica aside: it stays in the store until the next start", "arc", t.arc.String(), "error", err)
			th.heap = slices.DeleteFunc(th.heap, func(other *trash) bool { return other == t })
		case t.setAside:
			t.setAside = false
			h.state.Put(t.key(), codec.Append(nil, t))
		case len(keys) == 0:
			th.remove(t)
		}
		for _, key := range keys {
			h.state.Delete(key)
			h.commitIfRipe()
		}
		h.commit(func() {
			th.cleaning = false
			th.clean()
		})
	})
}

func (t *trash) nextPage(view store.View) (keys []string) {
	// Scans of keys alone do not fail on damaged values, which must go too.
	t.record.pos = max(t.record.pos, t.arc.First())
	_ = t.space.walk(view, t.arc, t.record, store.KeyOnly, func(n name, _ store.Value) bool {
		t.record, keys = n, append(keys, t.space.recordKey(n))
		return len(keys) < trashPage
	})
	if len(keys) > 0 {
		return keys
	}
	from := max(t.expiry, t.space.expiryKey(0, name{}))
	_ = view.Scan(from, t.space.expiryKey(never, name{}), store.KeyOnly, func(key string, _ store.Value) bool {
		if _, n := parseExpiryKey(key); t.arc.Contains(n.pos) {
			t.expiry, keys = key, append(keys, key)
		}
		return len(keys) < trashPage
	})
	return keys
}

// save hands the users' records to SetAside, if there are any.
func (t *trash) save(view store.View, config Config, now millis) error {
	from, to := t.space.recordKey(name{wire.Users, t.arc.First(), ""}), t.space.end(wire.Users, t.arc)
	empty := true
	if err := view.Scan(from, to, store.KeyOnly, func(string, store.Value) bool { empty = false; return false }); err != nil || empty {
		return err
	}
	label := fmt.Sprintf("arc-%s-%d", strings.ReplaceAll(t.arc.String(), "/", "-"), now)
	return config.SetAside(label, func(yield func(wire.Item, error) bool) {
		more := true
		err := view.Scan(from, to, store.Whole, func(key string, v store.Value) bool {
			rec, err := parseRecord(v)
			if !rec.expired(now) {
				more = yield(rec.item(parseName(key[spacePrefix:]).key, now), err)
			}
			return more
		})
		if err != nil && more {
			yield(wire.Item{}, err)
		}
	})
}
