package machine_test

import (
	"errors"
	"slices"

	"github.com/tidwall/btree"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// memory is a machine.Store in a tree.
type memory struct {
	tree btree.Map[string, []byte]
	// faults holds what reading a record does instead, by the user's key, until it is written.
	faults map[string]func() error
}

func newMemory() *memory { return &memory{faults: map[string]func() error{}} }

// userKey relies on the layout in docs/architecture.md.
func userKey(key string) string { return key[min(len(key), 14):] }

func (m *memory) Get(key string, depth store.Depth) (store.Value, error) {
	if fault := m.faults[userKey(key)]; fault != nil {
		return store.Value{}, fault()
	}
	data, _ := m.tree.Get(key)
	return cut(data, depth), nil
}

// cut gives only a head wherever a store may, and far sooner than a real one does.
func cut(data []byte, depth store.Depth) store.Value {
	if depth < store.Whole {
		return store.Value{Data: data[:min(len(data), store.HeadSize)], Size: len(data)}
	}
	return store.Value{Data: data, Size: len(data)}
}

func (m *memory) Put(key string, value []byte) {
	delete(m.faults, userKey(key))
	m.tree.Set(key, value)
}

func (m *memory) PutLogged(key string, header, body []byte, _ store.Part) {
	m.Put(key, slices.Concat(header, body))
}

func (m *memory) Delete(key string) {
	delete(m.faults, userKey(key))
	m.tree.Delete(key)
}

func (m *memory) View() store.View { return view{m.tree.Copy()} }

type view struct{ tree *btree.Map[string, []byte] }

func (view) Close() {}

func (v view) Scan(from, to string, depth store.Depth, visit func(string, store.Value) bool) error {
	v.tree.Ascend(from, func(key string, data []byte) bool { return key < to && visit(key, cut(data, depth)) })
	return nil
}

func run[T any](job machine.Job[T]) T {
	job.Run()
	return sure(job.Finish())
}

func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// copyOf sends a machine through a snapshot, into another space of the same store.
func copyOf(m *machine.Machine, config *machine.Config) (*machine.Machine, error) {
	snapshot, region := m.Snapshot(), m.Region()
	defer snapshot.Close()
	region.Space += 100
	restore := machine.NewRestore(config, region)
	for last := false; !last; {
		var pairs []wire.Pair
		var err error
		pairs, last, err = snapshot.Page()
		for _, p := range pairs {
			err = errors.Join(err, restore.Add(p))
		}
		if err != nil {
			return nil, err
		}
	}
	return restore.Finish(snapshot.State)
}
