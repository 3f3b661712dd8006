package p2p

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/statefile"
	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
)

// bookSize is twice what the overlay remembers.
const bookSize = 8192

// book holds the latest address record of each member, and keeps them on disk.
// A Host's own store could not: it is keyed by Host, unsigned and forgetful.
// Records never expire: the least recently used one makes room.
type book struct {
	path   string
	saving sync.Mutex

	mu      sync.Mutex
	entries *simplelru.LRU[guid.ID, entry]
	unsaved bool
	// grown is closed and replaced whenever a record is added.
	grown chan struct{}
}

type entry struct {
	record *wire.Address
	name   string
	// good is the multiaddr that last led to the peer.
	good string
	// sought is when other peers were last asked for a later record.
	sought time.Time
}

type bookFile []wire.Address

func (f *bookFile) Code(c *codec.Codec) { codec.List(c, (*[]wire.Address)(f), bookSize) }

func openBook(dir string, log *slog.Logger) *book {
	b := &book{path: filepath.Join(dir, "addresses"), grown: make(chan struct{})}
	b.entries, _ = simplelru.NewLRU[guid.ID, entry](bookSize, nil)
	var saved bookFile
	if _, err := statefile.Read(b.path, &saved); err != nil {
		log.Warn("other peers' addresses are lost; this peer waits for them to call, unless it is given --join", "err", err)
		return b
	}
	for _, a := range saved {
		b.entries.Add(a.Key.ID(), entry{record: &a})
	}
	b.readNames()
	return b
}

func (b *book) get(peer guid.ID) entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	e, _ := b.entries.Get(peer)
	return e
}

// amend changes the entry of a peer, if there is one.
func (b *book) amend(peer guid.ID, change func(*entry)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e, ok := b.entries.Get(peer); ok {
		change(&e)
		b.entries.Add(peer, e)
	}
}

func (b *book) setGood(peer guid.ID, multiaddr string) {
	b.amend(peer, func(e *entry) { e.good = multiaddr })
}

// learn keeps a record that is genuine and later than the one it has, and
// reports whether it did. What a peer says of itself at first hand is kept even
// if it is not later.
func (b *book) learn(a *wire.Address, firstHand bool) bool {
	peer := a.Key.ID()
	known := func(old *wire.Address) bool {
		return old != nil && (old.Signature == a.Signature || old.Serial >= a.Serial && !firstHand)
	}
	oversized := func(multiaddr string) bool { return len(multiaddr) > maxMultiaddr }
	if known(b.get(peer).record) || slices.ContainsFunc(a.Multiaddrs, oversized) || !trust.Genuine(a) {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	e, _ := b.entries.Get(peer)
	if known(e.record) {
		return false
	}
	e.record = a
	if !slices.Contains(a.Multiaddrs, e.good) {
		e.good = ""
	}
	b.entries.Add(peer, e)
	b.unsaved = true
	close(b.grown)
	b.grown = make(chan struct{})
	return true
}

// awaitChange reports whether a peer got another record than old before ctx ended.
func (b *book) awaitChange(ctx context.Context, peer guid.ID, old *wire.Address) bool {
	for {
		b.mu.Lock()
		e, _ := b.entries.Peek(peer)
		grown := b.grown
		b.mu.Unlock()
		if e.record != old {
			return true
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return false
		}
	}
}

// peers returns the most recently used peer first.
func (b *book) peers() []guid.ID {
	b.mu.Lock()
	defer b.mu.Unlock()
	ids := b.entries.Keys()
	slices.Reverse(ids)
	return ids
}

// due reports whether to save in this round. A bigger book is saved less often.
func (b *book) due(round int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.unsaved && round%(1+b.entries.Len()/256) == 0
}

func (b *book) save() error {
	b.saving.Lock()
	defer b.saving.Unlock()
	b.mu.Lock()
	var file bookFile
	var names namesFile
	if b.unsaved {
		for _, e := range b.entries.Values() {
			file = append(file, *e.record)
			names = append(names, named{e.record.Key.ID(), wire.Name{Text: e.name}})
		}
	}
	b.unsaved = false
	b.mu.Unlock()
	if file == nil {
		return nil
	}
	err := errors.Join(statefile.Write(b.path, &file), statefile.Write(b.namesPath(), &names))
	b.mu.Lock()
	defer b.mu.Unlock()
	b.unsaved = b.unsaved || err != nil
	return err
}

// Addresses returns the multiaddrs that a member, or this peer, last had.
func (t *Transport) Addresses(peer guid.ID) []string {
	if a := t.book.get(peer).record; a != nil {
		return directAddresses(a)
	}
	return []string{}
}

// Acquaintances returns the members whose addresses are known, the most
// recently used first.
func (t *Transport) Acquaintances() []guid.ID {
	return slices.DeleteFunc(t.book.peers(), func(p guid.ID) bool { return p == t.self || t.bans.Evicted(p) })
}

// Save writes the address book now. It is also written soon after it changes.
func (t *Transport) Save() error { return t.book.save() }
