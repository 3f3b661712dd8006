package tally

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

// slow takes an operation's TTL to fail with err.
type slow struct {
	kv.Store
	err error
}

func (s *slow) Do(_ context.Context, op kv.Op) (kv.Result, error) {
	time.Sleep(op.TTL)
	return kv.Result{}, s.err
}

func (s *slow) Submit(op kv.Op, done func(kv.Result, error)) { done(s.Do(context.Background(), op)) }

func TestOutcomes(t *testing.T) {
	inner := &slow{}
	s := New(inner)
	for _, inner.err = range []error{nil, nil, kv.ErrNotFound, kv.ErrCondition, kv.ErrTooLarge, kv.ErrDiskFull,
		fmt.Errorf("%w: busy", kv.ErrUnavailable), errors.Join(kv.ErrUnavailable, kv.ErrUnknown)} {
		s.Submit(kv.Op{Kind: kv.Put}, func(_ kv.Result, err error) {
			if !errors.Is(err, inner.err) {
				t.Errorf("%v became %v", inner.err, err)
			}
		})
	}
	_, _ = s.Do(t.Context(), kv.Op{Kind: 200})
	want := map[ring.Outcome]uint64{"done": 2, "not_found": 1, "condition_failed": 1, "refused": 1, "not_done": 2, "unknown": 1}
	if got := s.Operations(); !maps.Equal(got.Counts["put"], want) || got.Writes.Count() != 8 || got.Reads.Count() != 0 {
		t.Errorf("counted %+v", got)
	}
}

func TestLatencies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(&slow{})
		for _, d := range []time.Duration{0, ring.LatencyBound(0), ring.LatencyBound(3), ring.LatencyBound(3) + 1, time.Hour} {
			_, _ = s.Do(t.Context(), kv.Op{Kind: kv.Get, TTL: d})
		}
		for i := range 1000 {
			_, _ = s.Do(t.Context(), kv.Op{Kind: kv.Put, TTL: time.Duration(i) * 12800 * time.Nanosecond})
		}
		got := s.Operations()
		if want := [ring.LatencyBuckets]uint64{0: 2, 3: 1, 4: 1, ring.LatencyBuckets - 1: 1}; got.Reads.Buckets != want {
			t.Errorf("buckets are %v", got.Reads.Buckets)
		}
		for _, q := range []float64{0.2, 0.5, 0.99} {
			if ratio := float64(got.Writes.Quantile(q)) / (q * 12.8e6); ratio < 0.9 || ratio > 1.1 {
				t.Errorf("quantile %v is off by a factor of %v", q, ratio)
			}
		}
	})
}
