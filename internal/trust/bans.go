package trust

import (
	"fmt"
	"slices"
	"sync"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/statefile"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// Bans is a ring's evictions and revocations, as one peer keeps them on disk.
// The set only grows, so peers merge theirs with no quorum, and a peer can be
// shut out even while arcs are unavailable.
type Bans struct {
	path string
	// saving is held across the write, so that readers never wait for the disk.
	saving sync.Mutex

	mu     sync.RWMutex
	list   []wire.Ban
	set    map[wire.Ban]bool
	digest uint64
}

// TicketBan returns the ban of a ticket, or of its guests.
func TicketBan(kind wire.BanKind, serial uint64) wire.Ban {
	return wire.Ban{Kind: kind, Subject: guid.ID{Lo: serial}}
}

// OpenBans reads the file at path, if there is one.
func OpenBans(path string) (*Bans, error) {
	var saved wire.Bans
	if _, err := statefile.Read(path, &saved); err != nil {
		return nil, fmt.Errorf("%w; copy that file from another peer, or delete it and the ring will send it again", err)
	}
	b := &Bans{path: path, set: map[wire.Ban]bool{}}
	b.insert(saved.List)
	return b, nil
}

func (b *Bans) insert(bans []wire.Ban) (added []wire.Ban) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, ban := range bans {
		if !b.set[ban] && len(b.list) < wire.MaxBans {
			b.set[ban] = true
			b.list = append(b.list, ban)
			b.digest ^= guid.Of(codec.Append(nil, &ban)).Hi
			added = append(added, ban)
		}
	}
	return added
}

// Add returns those of the bans that are new. They hold even if saving fails.
func (b *Bans) Add(bans ...wire.Ban) (added []wire.Ban, err error) {
	b.saving.Lock()
	defer b.saving.Unlock()
	if added = b.insert(bans); len(added) > 0 {
		err = statefile.Write(b.path, &wire.Bans{List: b.List()})
	}
	if err == nil && slices.ContainsFunc(bans, func(ban wire.Ban) bool { return !b.Has(ban) }) {
		err = fmt.Errorf("the ring has reached its limit of %d evictions and revocations; export its keys to a new ring", wire.MaxBans)
	}
	return added, err
}

// Has reports whether the ban is in the set.
func (b *Bans) Has(ban wire.Ban) bool {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.set[ban]
}

// Evicted reports whether a peer is banned by its GUID.
func (b *Bans) Evicted(peer guid.ID) bool {
	return b.Has(wire.Ban{Kind: wire.BanPeer, Subject: peer}) || b.Left(peer)
}

// Left reports whether a peer has left for good.
func (b *Bans) Left(peer guid.ID) bool { return b.Has(wire.Ban{Kind: wire.BanLeaver, Subject: peer}) }

// ShutOut reports whether a peer is banned, by its GUID or as a ticket's guest.
func (b *Bans) ShutOut(peer guid.ID, c wire.Credential) bool {
	return b.Evicted(peer) || c.Role != ring.Member && b.Has(TicketBan(wire.BanGuests, c.Ticket))
}

// List returns all bans. The caller must not change them.
func (b *Bans) List() []wire.Ban {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return slices.Clip(b.list)
}

// Digest is equal for equal sets.
func (b *Bans) Digest() uint64 {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.digest
}
