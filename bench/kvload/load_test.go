package kvload

import (
	"context"
	"math"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// timed takes 10 ms for a call, and 100 ms for every 50th.
type timed struct {
	sizes sync.Map
	calls int
}

func (t *timed) Put(_ context.Context, _ int, key string, value []byte) error {
	t.sizes.Store(key, int64(len(value)))
	return nil
}

func (t *timed) Get(_ context.Context, _ int, key string) (int64, error) {
	if t.calls++; t.calls%50 == 0 {
		time.Sleep(90 * time.Millisecond)
	}
	time.Sleep(10 * time.Millisecond)
	size, _ := t.sizes.LoadOrStore(key, int64(0))
	return size.(int64), nil
}

func TestKnownLatenciesAreMeasured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		load, target := Load{Callers: 1, Keys: 20, Size: 16, Duration: 59 * time.Second}, new(timed)
		if _, err := load.Get(t.Context(), target); err == nil || !strings.Contains(err.Error(), "has 0 bytes") {
			t.Fatalf("a missing value counted as a get: %v", err)
		}
		target.calls = 0
		if err := load.Fill(t.Context(), target); err != nil {
			t.Fatal(err)
		}
		r, err := load.Get(t.Context(), target)
		near := func(got, want float64) bool { return math.Abs(got/want-1) < 0.01 }
		if err != nil || r.Calls != 5000 || !near(r.Rate, 5000.0/59) || !near(r.P50.Seconds(), 0.01) || !near(r.P99.Seconds(), 0.1) {
			t.Fatalf("%+v, %v", r, err)
		}
	})
}
