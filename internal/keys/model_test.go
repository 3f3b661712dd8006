package keys

import (
	"bytes"
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/keys/simtask"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet/sim"
)

// testInline makes a value of a few hundred bytes a big one.
const testInline = 64

// model keeps the rules of internal/wire's operations in memory, so that a test
// can choose the fate of each one. Package simring runs the real arcs.
type model struct {
	*testing.T
	world *sim.World
	tasks *simtask.Scheduler[Task]
	// meddle, if it returns true, answers in the ring's place.
	meddle  func(op wire.Op) (wire.Result, bool)
	tables  [wire.Tables]map[string]*wire.Item
	expires map[*wire.Item]time.Duration
	version kv.Version
	// bits is the length of each arc's prefix.
	bits    int
	changes []wire.Item
	// trimmed is the last version that polls can no longer see.
	trimmed kv.Version
}

func newModel(t *testing.T) *model {
	m := &model{T: t, world: sim.New(1), expires: map[*wire.Item]time.Duration{}, version: 1, bits: 4}
	for i := range m.tables {
		m.tables[i] = map[string]*wire.Item{}
	}
	m.tasks = simtask.New(m.world.Add(guid.ID{Hi: 1}), m.do, Tasks(testInline))
	t.Cleanup(m.tasks.Close)
	return m
}

// run runs f as a task, to its end.
func (m *model) run(f func(Task)) {
	m.Helper()
	ended := false
	m.tasks.Go(func(t Task) { f(t); ended = true })
	if !m.world.RunUntil(func() bool { return ended }, time.Hour) {
		m.Fatal("the task never ended")
	}
}

func (m *model) do(op wire.Op, done func(wire.Result)) {
	delay := time.Millisecond + time.Duration(m.world.Rand().IntN(2000))*time.Microsecond
	if op.Kind == wire.Await {
		delay += 100 * time.Millisecond
	}
	m.world.After(delay, func() {
		if m.meddle != nil {
			if r, ok := m.meddle(op); ok {
				done(r)
				return
			}
		}
		done(m.apply(op))
	})
}

func (m *model) apply(op wire.Op) (r wire.Result) {
	if op.Kind == wire.Scan || op.Kind == wire.Poll || op.Kind == wire.Await {
		return m.look(op)
	}
	old := m.tables[op.Table][op.Key]
	if old != nil {
		r.Version = old.Version
	}
	switch {
	case op.If == kv.IfAbsent && old != nil, op.If == kv.IfPresent && old == nil, op.If == kv.IfVersion && r.Version != op.Version:
		r.Status = wire.ConditionFailed
	case op.Kind == kv.Remove:
		r.Existed = m.drop(op.Table, op.Key, wire.Removed)
	case op.Kind == kv.Put:
		if op.Manifest && !m.advance(op.Value, wire.UploadOpen, 0) {
			return wire.Result{Status: wire.UploadGone}
		}
		m.supersede(old)
		r.Version = m.set(op.Table, wire.Item{Key: op.Key, Value: op.Value, Manifest: op.Manifest}, op.TTL)
	case old == nil:
		r.Status = wire.NotFound
	case op.Kind == kv.Touch:
		r.Version = m.set(op.Table, *old, op.TTL)
	default:
		r.Size, r.TTL, r.Manifest = old.Size, m.ttl(old), old.Manifest
		if op.Kind == kv.Get || old.Manifest {
			r.Value = old.Value
		}
	}
	return r
}

func (m *model) ttl(item *wire.Item) time.Duration { return max(m.expires[item]-m.world.Now(), 0) }

func (m *model) set(table wire.Table, item wire.Item, ttl time.Duration) kv.Version {
	m.version++
	item.Version, item.Size = m.version, int64(len(item.Value))
	m.tables[table][item.Key] = &item
	if table == wire.Users {
		m.changes = append(m.changes, item)
	}
	if ttl > 0 {
		m.expires[&item] = m.world.Now() + ttl
		m.world.After(ttl, func() {
			if m.tables[table][item.Key] == &item {
				m.drop(table, item.Key, wire.Expired)
			}
		})
	}
	return item.Version
}

func (m *model) drop(table wire.Table, key string, how wire.Change) bool {
	old := m.tables[table][key]
	if old == nil {
		return false
	}
	delete(m.tables[table], key)
	m.supersede(old)
	m.version++
	switch table {
	case wire.Users:
		m.changes = append(m.changes, wire.Item{Key: key, Version: m.version, Change: how})
	case wire.Uploads:
		m.tasks.Go(func(t Task) { _ = t.Collect(key) })
	}
	return true
}

func (m *model) supersede(old *wire.Item) {
	if old != nil && old.Manifest {
		m.advance(old.Value, wire.UploadCommitted, wire.ReaderGrace)
	}
}

func (m *model) advance(manifest []byte, from wire.UploadState, ttl time.Duration) bool {
	id := string(manifest[:wire.UploadIDSize])
	if record := m.tables[wire.Uploads][id]; record == nil || record.Value[0] != from {
		return false
	}
	m.set(wire.Uploads, wire.Item{Key: id, Value: []byte{from + 1}}, ttl)
	return true
}

func (m *model) look(op wire.Op) wire.Result {
	r := wire.Result{Last: op.From | math.MaxUint64>>m.bits}
	at := func(key string) uint64 { return wire.Position(op.Table, key) }
	if op.Kind != wire.Scan {
		r.Arc = wire.ArcOf(op.From, uint8(m.bits))
		r.Version, r.Gap = m.version, op.Version != 0 && op.Version < m.trimmed
		for _, c := range m.changes {
			if op.Version != 0 && !r.Gap && c.Version > op.Version && op.Watch.Report.Match(c.Key) && r.Arc.Contains(at(c.Key)) {
				r.Items = append(r.Items, c)
			}
		}
		return r
	}
	for _, key := range slices.SortedFunc(maps.Keys(m.tables[op.Table]), func(a, b string) int { return cmp.Compare(at(a), at(b)) }) {
		if at(key) < op.From || at(key) > r.Last || !strings.HasPrefix(key, op.Key) {
			continue
		}
		item := *m.tables[op.Table][key]
		if item.TTL = m.ttl(m.tables[op.Table][key]); !op.Values && !item.Manifest {
			item.Value = nil
		}
		if r.Items = append(r.Items, item); len(r.Items) >= int(cmp.Or(op.Limit, 3)) {
			r.Last = at(key)
		}
	}
	return r
}

// fail answers the operations that match with a status, and does not apply them.
func (m *model) fail(status wire.Status, match func(wire.Op) bool) {
	m.meddle = func(op wire.Op) (wire.Result, bool) { return wire.Result{Status: status}, match(op) }
}

func (m *model) put(t Task, key string, value []byte) kv.Version {
	m.Helper()
	r, err := t.Do(kv.Op{Kind: kv.Put, Key: key, Value: value})
	if err != nil {
		m.Fatal(err)
	}
	return r.Version
}

func (m *model) expect(t Task, key string, want []byte) {
	m.Helper()
	if r, err := t.Do(kv.Op{Key: key}); err != nil || !bytes.Equal(r.Value, want) {
		m.Fatalf("%q has %d bytes (%v), want the %d that were put", key, len(r.Value), err, len(want))
	}
}

// expectChunks lets all leases run out, and counts the chunks that are left.
func (m *model) expectChunks(want int) {
	m.Helper()
	m.world.Run(2 * uploadLease)
	if got := len(m.tables[wire.Chunks]); got != want {
		m.Fatalf("%d chunks are left, want %d", got, want)
	}
}

func chunksOf(size int) int { return (size + testInline - sumSize - 1) / (testInline - sumSize) }

// noise returns bytes that depend only on their number.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8)}).Read(data)
	return data
}
