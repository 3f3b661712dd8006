package store

import (
	"slices"

	"github.com/tidwall/btree"
)

const (
	// batchCost bounds a batch, because writers may have to wait until one is committed. A
	// larger one has more changes for each bundle, and fewer values of each key.
	batchCost = 4 << 20
	// batchBytes bounds a batch of large values, which cost Badger little.
	batchBytes = 8 << 20
	keyCost    = 64
	// maxSealed is how far the disk may fall behind before writers should wait.
	maxSealed = 2
)

// State is a Disk's state as the event loop sees it: changes show at once, and
// reach the disk in large atomic batches.
type State struct {
	disk        Disk
	open        *Batch
	cost, bytes int
	sealed      []*Batch // on their way to the disk, oldest first
	recent      recent
}

// NewState returns the state of disk.
func NewState(disk Disk) *State { return &State{disk: disk, open: new(Batch)} }

// Put sets a key. The value must not be empty, and must not change afterwards.
func (s *State) Put(key string, value []byte) { s.set(key, change{data: value}) }

// PutLogged sets a key to a short header followed by a body of more than SmallSize.
// If the body is a slice of a part of the log, it is neither copied nor written again.
func (s *State) PutLogged(key string, header, body []byte, in Part) {
	if offset, inside := in.offsetOf(body); inside {
		n := HeadSize - len(header)
		s.set(key, change{slices.Concat(header, body[:n]), &logged{body[n:], in.Place, offset + n}})
	} else {
		s.Put(key, slices.Concat(header, body))
	}
}

func (s *State) set(key string, c change) {
	old, replaced := s.open.set(key, c)
	s.bytes += c.size() - old.size()
	if replaced {
		s.cost += c.cost() - old.cost()
		return
	}
	s.recent.forget(key)
	s.Reserve(len(key) + c.cost())
}

// Delete removes a key.
func (s *State) Delete(key string) { s.Put(key, nil) }

// Reserve counts a record of n bytes that will be put before the next Commit.
func (s *State) Reserve(n int) { s.cost += keyCost + n }

// Ripe reports that the open batch should be committed before more is put.
func (s *State) Ripe() bool { return s.cost >= batchCost || s.bytes >= batchBytes }

// Behind reports that the disk is not keeping up.
func (s *State) Behind() bool { return len(s.sealed) > maxSealed }

// Commit sends all changes so far to the disk, and calls done once they are safe.
func (s *State) Commit(done func()) {
	batch := s.open
	// The next is likely to be as large, and growing would cost more than filling.
	n := len(batch.pairs)
	s.open = newBatch(n + n/8)
	s.cost, s.bytes = 0, 0
	s.sealed = append(s.sealed, batch)
	s.disk.Commit(batch, func() {
		s.sealed[0] = nil
		s.sealed = s.sealed[1:]
		done()
	})
}

// Get reads a key.
func (s *State) Get(key string, depth Depth) (Value, error) {
	k := hashed(key)
	c, ok := s.open.get(k)
	for i := len(s.sealed) - 1; !ok && i >= 0; i-- {
		c, ok = s.sealed[i].get(k)
	}
	if ok {
		return c.value(depth), nil
	}
	if data, ok := s.recent.get(key); ok {
		return Value{data, len(data)}, nil
	}
	v, err := s.disk.Get(key, depth)
	if err == nil && depth >= Quick && len(v.Data) == v.Size && v.Size <= recentValue {
		s.recent.add(key, v.Data)
	}
	return v, err
}

// View holds the state as it is now.
func (s *State) View() View {
	view := s.disk.View()
	for _, b := range s.sealed {
		view = layer{b.tree(), view}
	}
	if len(s.open.pairs) == 0 {
		return view
	}
	return layer{s.open.tree().Copy(), view}
}

// layer is a batch on top of a view.
type layer struct {
	batch *btree.Map[string, change]
	View
}

func (l layer) Scan(from, to string, depth Depth, visit func(string, Value) bool) error {
	it := l.batch.Iter()
	more, stopped := it.Seek(from), false
	// next visits the batch's next change, unless it is a deletion.
	next := func() {
		if c := it.Value(); c.data != nil {
			stopped = !visit(it.Key(), c.value(depth))
		}
		more = it.Next()
	}
	err := l.View.Scan(from, to, depth, func(key string, v Value) bool {
		for more && !stopped && it.Key() < key {
			next()
		}
		switch {
		case stopped:
		case more && it.Key() == key:
			next()
		default:
			stopped = !visit(key, v)
		}
		return !stopped
	})
	for err == nil && more && !stopped && it.Key() < to {
		next()
	}
	return err
}
