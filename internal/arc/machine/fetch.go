package machine

import (
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// fetch reads several keys, each as get does. It waits for all, if for any.
func (m *Machine) fetch(op *wire.Op, now wire.Time) (Reading, error) {
	all := Reading{Result: wire.Result{Last: uint64(m.header.Version), Items: make([]wire.Item, len(op.Txn.Steps))}}
	if op.Began == 0 {
		// Otherwise it may read beneath a later intent, and beside what has followed that.
		all.Result.Version = m.header.Version
	}
	room := m.config.PageBytes
	for i := range op.Txn.Steps {
		n := userName(op.Txn.Steps[i].Key)
		if !m.arc.Contains(n.position) {
			return Reading{Result: wire.Result{Status: wire.Straddles}}, nil
		}
		depth := store.Head
		if op.Values && room > 0 {
			depth = store.Quick
		}
		rec, instead, err := m.readRecord(n, op, depth, now)
		switch {
		case err != nil:
			return Reading{}, err
		case instead != nil && instead.Next != nil:
			return *instead, nil
		case instead != nil:
			all.First, all.Again = append(all.First, instead.First...), true
		case !rec.exists():
			all.Result.Gap = all.Result.Gap || m.mayHaveExisted(n, op)
		default:
			if !rec.manifest && (!op.Values || len(rec.value) < rec.size) {
				rec.value = nil
			}
			room -= len(rec.value)
			all.Result.Items[i] = rec.item("", now)
		}
	}
	return all, nil
}

func (m *Machine) mayHaveExisted(n name, read *wire.Op) bool {
	return read.AbsentSince != 0 && m.history.mayHaveChanged(n, kv.Version(read.AbsentSince))
}
