package p2p

import (
	"path/filepath"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/statefile"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// A member tells its name on each new link. It is not in the hello or the record
// of its addresses, which strangers see.

type named struct {
	peer guid.ID
	name wire.Name
}

func (n *named) Code(c *codec.Codec) {
	c.ID(&n.peer)
	n.name.Code(c)
}

type namesFile []named

func (f *namesFile) Code(c *codec.Codec) { codec.List(c, (*[]named)(f), bookSize) }

func (b *book) namesPath() string { return filepath.Join(filepath.Dir(b.path), "names") }

// readNames forgives a damaged file, for each member will tell its name again.
func (b *book) readNames() {
	var saved namesFile
	if _, err := statefile.Read(b.namesPath(), &saved); err != nil {
		return
	}
	for _, n := range saved {
		b.amend(n.peer, func(e *entry) { e.name = n.name.Text })
	}
}

func (b *book) setName(peer guid.ID, name string) {
	if ring.CheckName(name) != nil {
		return
	}
	b.amend(peer, func(e *entry) {
		b.unsaved = b.unsaved || e.name != name
		e.name = name
	})
}

// Names returns the members whose addresses are known, also those that are down.
// One that was never linked to this peer has an empty name.
func (t *Transport) Names() ring.Names {
	t.book.mu.Lock()
	entries := t.book.entries.Values()
	t.book.mu.Unlock()
	names := ring.Names{}
	for _, e := range entries {
		if peer := e.record.Key.ID(); !t.bans.Evicted(peer) {
			names[peer] = e.name
		}
	}
	return names
}

// Name returns what this peer is called.
func (t *Transport) Name() string { return t.cfg.Name }
