package trust

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/statefile"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// announcedFor is how long an epoch that was announced keeps rivals out.
const announcedFor = time.Minute

// ErrNoKey says that a member lacks the one current key of its ring.
var ErrNoKey = errors.New("this peer has yet to get the ring's new key from another member")

// Epochs is what one peer knows of its ring's keys. Like the bans, peers merge
// theirs with no quorum.
type Epochs struct {
	id   *Identity
	path string
	// saving is held across the write, so that readers never wait for the disk.
	saving sync.Mutex

	mu          sync.RWMutex
	known       wire.Epochs
	announced   *wire.Epoch
	announcedAt time.Time
}

// epochsFile names its peer, because a join that fails may leave one behind.
type epochsFile struct {
	peer wire.Claim
	wire.Epochs
}

func (f *epochsFile) Code(c *codec.Codec) {
	f.peer.Code(c)
	f.Epochs.Code(c)
}

// OpenEpochs reads what a peer's folder holds.
func OpenEpochs(dir string, id *Identity) (*Epochs, error) {
	e := &Epochs{id: id, path: filepath.Join(dir, "epochs")}
	var saved epochsFile
	if _, err := statefile.Read(e.path, &saved); err != nil {
		return nil, fmt.Errorf("%w; restore that file from a backup, or delete it; a peer that has joined since the last eviction must then join again", err)
	}
	if saved.peer.Key == id.Key.Public() {
		e.known = saved.Epochs
	}
	return e, nil
}

// Public returns what any peer may see: the heads, and this peer's pass.
func (e *Epochs) Public() wire.Epochs {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return wire.Epochs{Heads: e.known.Heads, Pass: e.known.Pass}
}

// For returns what a peer may know, which is nothing if it does not remain.
func (e *Epochs) For(p Peer, pass []byte) *wire.Epochs {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if len(e.known.Heads) == 0 || !e.admits(p, pass) {
		return nil
	}
	return e.share(p)
}

func (e *Epochs) share(p Peer) *wire.Epochs {
	if p.Role != ring.Member {
		return &wire.Epochs{Heads: e.known.Heads}
	}
	return &wire.Epochs{Heads: e.known.Heads, Secrets: e.known.Secrets}
}

// Admits reports whether a peer with a credential of the ring still belongs to it.
func (e *Epochs) Admits(p Peer, pass []byte) bool {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.admits(p, pass)
}

func (e *Epochs) admits(p Peer, pass []byte) bool {
	return !slices.ContainsFunc(e.known.Heads, func(head wire.Epoch) bool { return !Admits(&head, p, pass) })
}

// Merge takes what is new and rightful in another peer's epochs, and reports
// whether there was any. It holds even if saving fails.
func (e *Epochs) Merge(other *wire.Epochs) (changed bool, err error) {
	if len(other.Heads) == 0 {
		return false, nil
	}
	e.saving.Lock()
	defer e.saving.Unlock()
	e.mu.Lock()
	for _, next := range other.Heads {
		if e.takes(&next) {
			// Callers hold the old list.
			heads := slices.DeleteFunc(slices.Clone(e.known.Heads), func(head wire.Epoch) bool { return Replaces(&next, head.Key) })
			e.known.Heads, changed = append(heads, next), true
		}
	}
	for _, seed := range other.Secrets {
		if key := keyFromSeed(seed); key != nil && e.knows(key.Public()) && e.secret(key.Public()) == nil {
			e.known.Secrets, changed = append(e.known.Secrets, slices.Clone(seed)), true
		}
	}
	file := epochsFile{wire.Claim{Key: e.id.Key.Public()}, e.known}
	e.mu.Unlock()
	if !changed {
		return false, nil
	}
	return true, statefile.Write(e.path, &file)
}

// Begin keeps what the member that has admitted this peer gave it.
func (e *Epochs) Begin(given *wire.Epochs) error {
	e.known.Pass = given.Pass
	_, err := e.Merge(given)
	return err
}

func (e *Epochs) knows(key wire.PublicKey) bool {
	return slices.ContainsFunc(e.known.Heads, func(head wire.Epoch) bool { return head.Key == key || Replaces(&head, key) })
}

func (e *Epochs) takes(next *wire.Epoch) bool {
	if e.knows(next.Key) {
		return false
	}
	rivals := slices.Clone(e.known.Heads)
	if a := e.announced; a != nil && a.Key != next.Key && !e.knows(a.Key) && time.Since(e.announcedAt) < announcedFor {
		rivals = append(rivals, *a)
	}
	remaining := 0
	for _, head := range rivals {
		if !mayFollow(next, &head) {
			return false
		}
		if !Replaces(next, head.Key) {
			remaining++
		}
	}
	return remaining < wire.MaxHeads && Authentic(next, e.id.Ring)
}

// Announce says that an epoch is about to start. That changes nothing that the
// evicted member could notice, but this peer no longer takes an epoch from it.
func (e *Epochs) Announce(next *wire.Epoch) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.takes(next) {
		e.announced, e.announcedAt = next, time.Now()
	}
}

// secret returns nil for a key that this peer does not hold.
func (e *Epochs) secret(public wire.PublicKey) Key {
	if public == e.id.Ring {
		return e.id.secret
	}
	for _, seed := range slices.Backward(e.known.Secrets) {
		if key := keyFromSeed(seed); key.Public() == public {
			return key
		}
	}
	return nil
}

// Next makes an epoch that replaces all known ones. It starts once it is merged.
func (e *Epochs) Next(remaining []Peer) (*wire.Epochs, error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if slices.ContainsFunc(e.known.Heads, func(head wire.Epoch) bool { return e.secret(head.Key) == nil }) {
		return nil, ErrNoKey
	}
	past := []Key{e.id.secret}
	for _, seed := range e.known.Secrets {
		past = append(past, keyFromSeed(seed))
	}
	if len(past) > wire.MaxEpochs || len(remaining) > wire.MaxRoster {
		return nil, fmt.Errorf("a ring's key can change %d times, and for %d members; export its keys to a new ring", wire.MaxEpochs, wire.MaxRoster)
	}
	key := NewKey()
	return &wire.Epochs{Heads: []wire.Epoch{newEpoch(key, e.id.Key, past, remaining)}, Secrets: [][]byte{key.seed()}}, nil
}

// current returns the key that seals tickets and signs passes, or nil. Of two
// heads, each one's key may be known to the member that the other has evicted.
func (e *Epochs) current() Key {
	switch len(e.known.Heads) {
	case 0:
		return e.id.secret
	case 1:
		return e.secret(e.known.Heads[0].Key)
	}
	return nil
}
