package objects

import (
	"container/list"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/kringle/kringle/guid"
)

const (
	maxVariants = 32
)

// Options are a store's limits.
type Options struct {
	// Size bounds the files, and Memory the bodies that are also in memory.
	Size, Memory int64
	// Spare returns how many more bytes the disk can give. Below zero, the
	// store gives that many back.
	Spare func() int64
	// Pinned, if set, tells the objects that are never evicted. It is called with
	// the store's lock held. Call Repin when its answers change.
	Pinned func(*Head) bool
	Logger *slog.Logger
}

// Store is a folder of objects.
type Store struct {
	dir string
	Options
	fills sync.WaitGroup
	// holeless says that the file system makes no holes, so objects share no packs.
	holeless atomic.Bool

	mu        sync.Mutex
	index     map[guid.ID][]*entry // a key's variants, the oldest first
	own, lent list.List            // whole entries whose home is here or elsewhere, the last used in front
	resident  list.List            // entries with a body in memory, likewise
	clock     int64                // counts uses
	count     int
	used      int64 // charged to all entries
	arriving  int64 // the part of used that is charged to unfinished entries
	promised  int64 // the part of arriving that is not on the disk yet
	pinned    int64 // the part of used that is charged to pinned entries
	inMemory  int64
	purged    map[guid.ID]time.Time
	sweeps    []sweep
	batch     *batch // gathers the next pack
	unwritten int64  // the part of promised that waits in batches
	// These are removed once mu is released.
	trash []string
	holes []extent
}

// entry is a stored object. The store's lock guards the fields from head on.
type entry struct {
	packed   bool // it is an extent of a pack, and has no path
	path     string
	progress progress
	saving   sync.Mutex   // orders the writes of its head file
	opened   atomic.Int64 // counts the reads of its whole file
	doubted  atomic.Bool  // its file must be checked whole before it is served

	head     *Head
	own      bool
	listed   bool // in the index
	whole    bool
	pinned   bool
	replaces *entry // goes once this one is whole
	holders  int    // readers and writers; the files go with the last
	charge   int64
	lastUsed int64
	data     []byte
	extent   extent
	// body is Put's. It is reused once it is written and nobody holds the entry.
	body  []byte
	place *list.Element // in own or lent
	seat  *list.Element // in resident
}

// unlock releases the lock first, because removing a large file takes a while.
func (s *Store) unlock() {
	trash, holes := s.trash, s.holes
	s.trash, s.holes = nil, nil
	s.mu.Unlock()
	for _, x := range holes {
		s.erase(x)
	}
	for _, path := range trash {
		_ = os.Remove(path) // what stays is swept at the next start
	}
}

// Wait returns once no body is being written.
func (s *Store) Wait() { s.fills.Wait() }

// Usage returns the number of objects and the room that they take.
func (s *Store) Usage() (objects int, bytes int64) {
	s.mu.Lock()
	defer s.unlock()
	return s.count, s.used
}

// Find opens the newest of a key's objects that suits. If none does, it
// returns the request headers by which the key's objects vary.
func (s *Store) Find(key guid.ID, suits func(*Head) bool) (found *Reader, vary []string) {
	s.mu.Lock()
	for _, e := range slices.Backward(s.index[key]) {
		if vary = e.head.Policy.Vary; suits(e.head) {
			s.touch(e)
			found = s.reader(e, e.head)
			break
		}
	}
	s.unlock()
	if found != nil && found.open() != nil {
		return nil, vary
	}
	return found, vary
}

// Update gives the reader's object a new head, as after a validation.
func (s *Store) Update(r *Reader, head *Head) {
	e := r.entry
	r.Head = head
	s.mu.Lock()
	if !head.Policy.Storable {
		s.drop(e)
	}
	e.head = head
	e.holders++
	s.unlock()
	s.save(e)
	s.release(e)
}

// Claim records whether this peer is the home of the reader's object.
func (s *Store) Claim(r *Reader, own bool) {
	s.mu.Lock()
	defer s.unlock()
	if e := r.entry; e.own != own {
		s.unplace(e)
		e.own = own
		s.touch(e)
	}
}

// Discard removes the reader's object. The reader still works.
func (s *Store) Discard(r *Reader) {
	s.mu.Lock()
	defer s.unlock()
	s.drop(r.entry)
}

// Object is one line of what a store holds.
type Object struct {
	Head   *Head
	Size   int64
	Pinned bool
}

// Objects returns the whole objects, in no order.
func (s *Store) Objects() []Object {
	s.mu.Lock()
	defer s.unlock()
	all := make([]Object, 0, s.count)
	for _, entries := range s.index {
		for _, e := range entries {
			if e.whole {
				all = append(all, Object{e.head, e.progress.now().size, e.pinned})
			}
		}
	}
	return all
}

// Holds reports whether one of a key's objects suits, without opening it.
func (s *Store) Holds(key guid.ID, suits func(*Head) bool) bool {
	s.mu.Lock()
	defer s.unlock()
	return slices.ContainsFunc(s.index[key], func(e *entry) bool { return suits(e.head) })
}

// list puts an entry in the index. What it replaces stays until it is whole, so
// that a download which breaks off costs no good copy.
func (s *Store) list(e *entry) {
	key := e.head.Key
	if entries := s.index[key]; len(entries) >= maxVariants {
		s.drop(entries[max(0, slices.IndexFunc(entries, func(old *entry) bool { return !old.pinned }))])
	}
	s.index[key] = append(s.index[key], e)
	e.listed = true
	s.count++
}

// complete charges a whole entry, and drops the older ones that it replaces.
func (s *Store) complete(e *entry) {
	for _, old := range slices.Clone(s.index[e.head.Key]) {
		if old == e {
			break
		}
		if old == e.replaces || e.head.Replaces(old.head) {
			s.drop(old)
		}
	}
	s.used += e.charge
	s.repin(e)
}

// drop takes an entry out of the index. Its readers go on.
func (s *Store) drop(e *entry) {
	if !e.listed {
		return
	}
	e.listed = false
	s.count--
	key := e.head.Key
	if s.index[key] = slices.DeleteFunc(s.index[key], func(o *entry) bool { return o == e }); len(s.index[key]) == 0 {
		delete(s.index, key)
	}
	s.unplace(e)
	s.unseat(e)
	s.setPinned(e, false)
	if e.whole {
		s.used -= e.charge
	}
	if e.holders == 0 {
		s.remove(e)
	} else if !e.packed {
		s.trash = append(s.trash, e.path+headSuffix)
	}
}

// remove takes a dropped entry that nobody holds off the disk.
func (s *Store) remove(e *entry) {
	if e.packed {
		s.vacate(e)
	} else {
		s.trash = append(s.trash, e.path+headSuffix, e.path)
	}
}

func (s *Store) release(e *entry) {
	s.mu.Lock()
	e.holders--
	if e.holders == 0 && e.body != nil {
		pool.Put(e.body)
		e.body = nil
	}
	gone := e.holders == 0 && !e.listed
	if gone {
		s.remove(e)
	}
	s.unlock()
	if gone {
		e.progress.now().overflow.close()
	}
}
