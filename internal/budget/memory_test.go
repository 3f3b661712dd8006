package budget

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

func TestABurstWaitsItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewMemory(mib, mib, mib)
		var held atomic.Int64
		var all sync.WaitGroup
		for range 2000 {
			all.Go(func() {
				h, _ := m.Reserve(t.Context(), 60_000, nil)
				if now := held.Add(60_000); now > mib {
					t.Errorf("%d bytes are held", now)
				}
				time.Sleep(10 * time.Millisecond)
				held.Add(-60_000)
				h.Release()
				h.Release()
			})
		}
		all.Wait()
	})
}

func TestSlowClientsMakeWayAndOnlyTheLatestAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewMemory(mib, 2*mib, 4*mib)
		var dropped [8]atomic.Bool
		for i := range dropped {
			var h atomic.Pointer[Hold]
			slow := &Client{Drop: func() { dropped[i].Store(true); h.Load().Release() }}
			hold, _ := m.Reserve(t.Context(), mib, slow)
			h.Store(hold)
			defer hold.Release()
			slow.Begin()
		}
		time.Sleep(time.Minute)
		if dropped[7].Load() {
			t.Error("a client was dropped while nobody waited")
		}
		if h, ok := m.TryReserve(SmallValue, nil); ok {
			h.Release()
		} else {
			t.Error("a small value has to wait for large ones")
		}
		ctx, cancel := context.WithTimeout(t.Context(), 2*lingerAfter)
		defer cancel()
		h, err := m.Reserve(ctx, mib, nil)
		if h.Release(); err != nil {
			t.Error("slow clients keep a large value out")
		}
		for i := range 4 {
			if dropped[i].Load() {
				t.Errorf("client %d was dropped, though it had room to linger", i)
			}
		}
	})
}

func TestAClientIsNotBlamedForTheRing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewMemory(mib, mib, 0)
		h, _ := m.Reserve(t.Context(), mib, &Client{Drop: func() { t.Error("dropped") }})
		defer h.Release()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := m.Reserve(ctx, mib, nil); err == nil {
			t.Error("there was room for two")
		}
	})
}

func TestReadsAreFewAtATimeOnlyWhileValuesAreLarge(t *testing.T) {
	m := NewMemory(mib, 4*mib, 0)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	m.Found(nil, mib)
	first, _ := m.Expect(t.Context())
	if _, err := m.Expect(ended); err == nil {
		t.Error("a second large read began")
	}
	for range 30 {
		m.Found(first, 10)
	}
	if h, err := m.Expect(ended); h != nil || err != nil {
		t.Errorf("a small read is counted: %v", err)
	}
}
