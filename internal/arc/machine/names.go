package machine

import (
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// The index of names has an entry for each of users' keys. Each replica derives its own, in
// the same commits as the records, so no snapshot or checksum has it. The arcs that split
// from one parent share it. It may have more entries than there are keys, after damage.

// present is the value of an entry.
var present = []byte{1}

// indexName follows a change, if that creates or removes a key.
func (m *Machine) indexName(c *change) {
	switch {
	case c.table != wire.Users:
	case c.kind != wire.Written:
		m.config.Store.Delete(m.header.Space.nameKey(c.key))
	case c.created:
		m.addName(c.key)
	}
}

func (m *Machine) addName(key string) { m.config.Store.Put(m.header.Space.nameKey(key), present) }

// scanNames visits the names between two bounds in order, whichever arc they belong to.
func (s Space) scanNames(view store.View, bounds *wire.Names, visit func(name) bool) error {
	end := (s + 1).nameKey("")
	if bounds.Before != "" {
		end = s.nameKey(bounds.Before)
	}
	return view.Scan(s.nameKey(bounds.From), end, store.KeyOnly, func(key string, _ store.Value) bool {
		return visit(userName(key[spacePrefix:]))
	})
}

// Indexer adds the keys of a machine whose header lacks Named to the index. Writes go on
// meanwhile, and keep the index right for their own keys.
type Indexer struct {
	machine *Machine
	next    name
}

// Indexer starts at the first key.
func (m *Machine) Indexer() *Indexer { return &Indexer{m, m.Region().first(wire.Users)} }

// Step adds about so many bytes of names, and sets Named after the last. It is no Job,
// because a key that was removed meanwhile would keep its entry.
func (x *Indexer) Step(bytes int) error {
	m := x.machine
	view := m.config.Store.View()
	defer view.Close()
	finished := true
	err := m.Region().scan(view, x.next, store.KeyOnly, func(n name, _ store.Value) bool {
		x.next, finished = n, bytes > 0
		if bytes <= 0 {
			return false
		}
		m.addName(n.key)
		bytes -= len(n.key) + recordOverhead
		return true
	})
	m.header.Named = finished && err == nil
	return err
}
