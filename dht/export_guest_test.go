package dht

import (
	"testing"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

func TestOnlyThoseWhoMayWriteMayFence(t *testing.T) {
	fence := &wire.Op{Op: kv.Op{Kind: wire.PinArc}, Pin: &wire.Pin{ID: 1, Fence: time.Millisecond}}
	for role, want := range map[Role]bool{Member: true, Guest: true, ReadOnly: false, CacheOnly: false} {
		if permits(role, fence) != want {
			t.Errorf("a fence by %v: allowed is not %t", role, want)
		}
	}
}
