package machine

import (
	"fmt"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// Reading is the answer to a read, or the next step towards it. At most one of Slow,
// First and Next is set. With none, Result is the answer.
type Reading struct {
	Result wire.Result
	// Slow starts a job whose Reading takes the place of this one. It must be called
	// before the machine changes, or not at all.
	Slow func() Job[Reading]
	// First must be committed before anyone is answered. Then Result is the answer,
	// unless Again asks for a new read.
	First []wire.Command
	Again bool
	// Next says that there is no news yet. Read that after each entry, and answer with
	// the last Result once the caller has waited long enough.
	Next *wire.Op
}

// Read answers an operation that writes nothing, from the entries applied so far.
func (m *Machine) Read(op *wire.Op, position uint64, now wire.Time) (Reading, error) {
	n := name{table: op.Table, position: position, key: op.Key}
	switch op.Kind {
	case kv.Get, kv.Stat:
		return m.get(n, op, now)
	case wire.Fetch:
		return m.fetch(op, now)
	case wire.ReadLeased, wire.ReadLock, wire.AwaitLock:
		return m.readLeases(n, op, now)
	case wire.Scan:
		return m.readPage(op, position, now)
	case wire.Poll:
		return m.poll(op, now), nil
	}
	return Reading{}, fmt.Errorf("a read of kind %d: %w", op.Kind, ErrUnsupported)
}

func (m *Machine) get(n name, op *wire.Op, now wire.Time) (Reading, error) {
	depth := store.Head
	if op.Kind == kv.Get {
		depth = store.Quick
	}
	rec, instead, err := m.readRecord(n, op, depth, now)
	switch {
	case err != nil:
		return Reading{}, err
	case instead != nil:
		return *instead, nil
	case !rec.exists():
		return Reading{Result: wire.Result{Status: wire.NotFound, Last: uint64(m.header.Version), Gap: m.mayHaveExisted(n, op)}}, nil
	}
	result := wire.Result{Manifest: rec.manifest}
	result.Result = kv.Result{Version: rec.version, Size: int64(rec.size), TTL: rec.ttl(now), ExpireAt: int64(rec.expires), Leased: rec.leased}
	if op.Kind == kv.Get && len(rec.value) < rec.size {
		return Reading{Slow: m.getLarge(n, result)}, nil
	}
	if op.Kind == kv.Get || rec.manifest {
		result.Value = rec.value
	}
	return Reading{Result: result}, nil
}

// readRecord returns a key's record as a reader may see it, or what must happen first.
func (m *Machine) readRecord(n name, op *wire.Op, depth store.Depth, now wire.Time) (_ record, instead *Reading, err error) {
	rec, err := m.load(n, depth)
	if err != nil {
		return record{}, nil, err
	}
	holder, err := m.intent(n)
	switch {
	case err != nil:
		return record{}, nil, err
	case holder.hides(op):
		return record{}, new(m.waitForTransaction(op)), nil
	case rec.expired(now) && op.Stale:
		return record{}, nil, nil
	case rec.expired(now) && !holder.exists():
		// The next leader's clocks may be behind, and it must not bring the key back.
		return record{}, &Reading{First: []wire.Command{expireCommand(n)}, Again: true}, nil
	}
	return rec, nil, nil
}

// getLarge fills in a value that may have to come from the disk.
func (m *Machine) getLarge(n name, result wire.Result) func() Job[Reading] {
	key := m.header.Space.recordKey(n)
	read := func(view store.View) (Reading, error) {
		var found store.Value
		err := view.Scan(key, key+"\x00", store.Whole, func(_ string, v store.Value) bool {
			found = v
			return false
		})
		if err != nil {
			return Reading{}, err
		}
		rec, err := parseRecord(found)
		if err != nil || rec.version != result.Version {
			return Reading{}, store.ErrDamaged
		}
		result.Value = rec.value
		return Reading{Result: result}, nil
	}
	return func() Job[Reading] { return newJob(m.config.Store.View(), read) }
}
