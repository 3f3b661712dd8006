package redis

import (
	"bytes"
	"context"
	"io"
	"iter"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kringle/kringle/kv"
)

func newStores(t testing.TB, peers int) []kv.Store {
	m := &memory{records: map[string]record{}}
	stores := make([]kv.Store, peers)
	for i := range stores {
		stores[i] = m
	}
	return stores
}

type record struct {
	value   []byte
	version kv.Version
	expires time.Time
}

// memory is a kv.Store in one map.
type memory struct {
	kv.Store
	mu      sync.Mutex
	records map[string]record
	version kv.Version
}

func (m *memory) Submit(op kv.Op, done func(kv.Result, error)) {
	go func() {
		if rand.N(4) == 0 {
			time.Sleep(time.Microsecond)
		}
		done(m.Do(context.Background(), op))
	}()
}

func (m *memory) Do(_ context.Context, op kv.Op) (r kv.Result, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	old, ok := m.records[op.Key]
	if !old.expires.IsZero() {
		if r.TTL = time.Until(old.expires); r.TTL <= 0 {
			old, ok = record{}, false
			delete(m.records, op.Key)
		}
	}
	if op.If == kv.IfAbsent && ok || op.If == kv.IfPresent && !ok || op.If == kv.IfVersion && old.version != op.Version {
		return r, kv.ErrCondition
	}
	if !ok && (op.Kind == kv.Get || op.Kind == kv.Stat || op.Kind == kv.Touch) {
		return kv.Result{}, kv.ErrNotFound
	}
	switch op.Kind {
	case kv.Get, kv.Stat:
		r.Value, r.Size, r.Version = old.value, int64(len(old.value)), old.version
		return r, nil
	case kv.Remove:
		delete(m.records, op.Key)
		return kv.Result{Existed: ok}, nil
	case kv.Add:
		n, valid := parseInt(old.value)
		if ok && !valid {
			return r, kv.ErrNotNumber
		}
		if r.Number = n + op.Delta; r.Number < n != (op.Delta < 0) {
			return r, kv.ErrOverflow
		}
		old.value, op.KeepTTL = strconv.AppendInt(nil, r.Number, 10), true
	case kv.Put:
		old.value = op.Value
	}
	if op.TTL > 0 {
		old.expires = time.Now().Add(op.TTL)
	} else if !op.KeepTTL {
		old.expires = time.Time{}
	}
	m.version++
	old.version = m.version
	m.records[op.Key] = old
	return r, nil
}

type closer struct{ io.ReadSeeker }

func (closer) Close() error { return nil }

func (m *memory) Open(ctx context.Context, op kv.Op) (*kv.Value, error) {
	r, err := m.Do(ctx, op)
	return &kv.Value{ReadSeekCloser: closer{bytes.NewReader(r.Value)}, Size: r.Size}, err
}

func (m *memory) Scan(_ context.Context, prefix string, _ uint64, _ int) (page []kv.Entry, _ uint64, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key := range m.records {
		if strings.HasPrefix(key, prefix) {
			page = append(page, kv.Entry{Key: key})
		}
	}
	return page, 0, nil
}

func (m *memory) List(ctx context.Context, prefix string) iter.Seq2[kv.Entry, error] {
	page, _, _ := m.Scan(ctx, prefix, 0, 0)
	return func(yield func(kv.Entry, error) bool) {
		for _, e := range page {
			if !yield(e, nil) {
				return
			}
		}
	}
}
