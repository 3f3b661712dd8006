// Package tally counts and times the operations that pass through a kv.Store.
package tally

import (
	"context"
	"errors"
	"io"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

var kinds = [...]string{kv.Get: "get", kv.Stat: "stat", kv.Put: "put", kv.Remove: "remove", kv.Add: "add", kv.Touch: "touch"}

// outcomes is searched in order. Its last entry takes all other errors.
var outcomes = [...]struct {
	err  error
	name ring.Outcome
}{
	{nil, ring.OutcomeDone},
	{kv.ErrUnknown, ring.OutcomeUnknown},
	{kv.ErrNotFound, ring.OutcomeNotFound},
	{kv.ErrCondition, ring.OutcomeCondition},
	{kv.ErrUnavailable, ring.OutcomeNotDone},
	{kv.ErrDiskFull, ring.OutcomeNotDone},
	{kv.ErrInvalid, ring.OutcomeRefused},
}

// Store is a kv.Store that counts its operations on single keys.
type Store struct {
	kv.Store
	epoch         time.Time
	counts        [len(kinds)][len(outcomes)]atomic.Uint64
	reads, writes histogram
}

// New returns s with counters.
func New(s kv.Store) *Store { return &Store{Store: s, epoch: time.Now()} }

// now reads only the monotonic clock, which costs half of time.Now.
func (s *Store) now() time.Duration { return time.Since(s.epoch) }

// Submit implements kv.Store.
func (s *Store) Submit(op kv.Op, done func(kv.Result, error)) {
	kind, start := op.Kind, s.now()
	s.Store.Submit(op, func(r kv.Result, err error) {
		s.count(kind, start, err)
		done(r, err)
	})
}

// Do implements kv.Store.
func (s *Store) Do(ctx context.Context, op kv.Op) (kv.Result, error) {
	start := s.now()
	r, err := s.Store.Do(ctx, op)
	s.count(op.Kind, start, err)
	return r, err
}

// Write implements kv.Store. It counts as one put, which lasts as long as the upload.
func (s *Store) Write(ctx context.Context, op kv.Op, in io.Reader, size int64) (kv.Result, error) {
	start := s.now()
	r, err := s.Store.Write(ctx, op, in, size)
	s.count(kv.Put, start, err)
	return r, err
}

// Open implements kv.Store. It counts as one get, which ends when the value is found.
func (s *Store) Open(ctx context.Context, op kv.Op) (*kv.Value, error) {
	start := s.now()
	v, err := s.Store.Open(ctx, op)
	s.count(kv.Get, start, err)
	return v, err
}

func (s *Store) count(kind kv.Kind, start time.Duration, err error) {
	if int(kind) >= len(kinds) {
		return
	}
	i := 0
	for i < len(outcomes)-1 && !errors.Is(err, outcomes[i].err) {
		i++
	}
	s.counts[kind][i].Add(1)
	if kind == kv.Get || kind == kv.Stat {
		s.reads.add(s.now() - start)
	} else {
		s.writes.add(s.now() - start)
	}
}

// Operations returns the counts so far, with those that are still zero.
func (s *Store) Operations() ring.Operations {
	o := ring.Operations{Counts: map[string]map[ring.Outcome]uint64{}, Reads: s.reads.load(), Writes: s.writes.load()}
	for kind, name := range kinds {
		o.Counts[name] = map[ring.Outcome]uint64{}
		for i, outcome := range outcomes {
			o.Counts[name][outcome.name] += s.counts[kind][i].Load()
		}
	}
	return o
}

type histogram struct {
	buckets [ring.LatencyBuckets]atomic.Uint64
	sum     atomic.Int64
}

func (h *histogram) add(d time.Duration) {
	bucket := bits.Len64(uint64((d - 1) / ring.LatencyBound(0)))
	h.buckets[min(bucket, len(h.buckets)-1)].Add(1)
	h.sum.Add(int64(d))
}

func (h *histogram) load() ring.Latencies {
	l := ring.Latencies{Sum: time.Duration(h.sum.Load())}
	for i := range h.buckets {
		l.Buckets[i] = h.buckets[i].Load()
	}
	return l
}
