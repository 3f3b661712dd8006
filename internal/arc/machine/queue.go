package machine

import (
	"slices"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// queue is the value of a record in Queues: a held lock's token and note, and who waits for it.
type queue struct {
	token   kv.Version
	note    string
	waiters []waiter
	// stored is the record that it was read from.
	stored record
}

type waiter struct {
	wire.Contender
	expires wire.Millis
}

func (w *waiter) Code(c *codec.Codec) {
	w.Contender.Code(c)
	codec.Int(c, &w.expires)
}

func (q *queue) Code(c *codec.Codec) {
	codec.Uint(c, &q.token)
	c.String(&q.note)
	codec.List(c, &q.waiters, kv.MaxWaiters)
}

func queueName(lock name) name {
	return name{table: wire.Queues, position: lock.position, key: lock.key}
}

// loadQueue makes one up for a lock that was taken with a plain write.
func loadQueue(load func(name, store.Depth) (record, error), lock name, held *record) (q queue, err error) {
	q.token = held.version
	q.stored, err = load(queueName(lock), store.Whole)
	if err != nil {
		return q, err
	}
	return q, decodeValue(&q.stored, &q)
}

// place returns a contender's index among the waiters, or -1.
func (q *queue) place(c wire.Contender) int {
	return slices.IndexFunc(q.waiters, func(w waiter) bool { return w.Holder == c.Holder })
}

func (q *queue) hasRoomFor(c wire.Contender) bool {
	// That leaves room for the holder's longest note.
	size := kv.MaxNote + len(c.Holder) + len(c.Note) + recordOverhead
	for _, w := range q.waiters {
		size += len(w.Holder) + len(w.Note) + recordOverhead
	}
	return len(q.waiters) < kv.MaxWaiters && size <= kv.MaxInline
}

func (m *Machine) readLock(n name, now wire.Time) (Reading, error) {
	held, err := m.load(n, store.Whole)
	switch {
	case err != nil || !held.exists():
		return Reading{}, err
	case held.expired(now):
		return Reading{First: []wire.Command{expireCommand(n)}, Again: true}, nil
	}
	q, err := loadQueue(m.load, n, &held)
	items := []wire.Item{{Key: string(held.value), Value: []byte(q.note), Version: q.token, TTL: held.ttl(now)}}
	for _, w := range q.waiters {
		place := record{expires: w.expires}
		items = append(items, wire.Item{Key: w.Holder, Value: []byte(w.Note), TTL: place.ttl(now)})
	}
	return Reading{Result: wire.Result{Items: items}}, err
}

// awaitLock runs for each waiter after each entry, so it reads the queue only for the holder.
func (m *Machine) awaitLock(n name, op *wire.Op, now wire.Time) (Reading, error) {
	var c wire.Contender
	if codec.Decode(op.Value, &c) != nil {
		return Reading{Result: wire.Result{Status: wire.Invalid}}, nil
	}
	held, err := m.load(n, store.Whole)
	switch {
	case err != nil:
		return Reading{}, err
	case !held.exists() || held.expired(now):
		return Reading{Result: wire.Result{Status: wire.NotFound}}, nil
	case string(held.value) != c.Holder:
		return Reading{Result: wire.Result{Status: wire.ConditionFailed, Result: kv.Result{Value: held.value}}, Next: op}, nil
	}
	q, err := loadQueue(m.load, n, &held)
	return Reading{Result: wire.Result{Result: kv.Result{Version: q.token}}}, err
}
