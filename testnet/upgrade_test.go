//go:build unix

package testnet_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

// A peer that is held to level 1 stands for the earlier release.
func TestUpgradeRollsUnderLoad(t *testing.T) {
	t.Parallel()
	const peers = 4
	var upgraded atomic.Int64
	r, ctx := startRing(t, testnet.ProcessConfig{Peers: peers, Flags: func(n int) []string {
		if int64(n) <= upgraded.Load() {
			return nil
		}
		return []string{"--feature-level", "1"}
	}})
	// Each arc has three of the four peers, so none can rise before the third is upgraded.
	newCommand := func(i int) error {
		_, err := r.Client(1).Do(ctx, kv.Op{Kind: kv.Add, Key: fmt.Sprint("counter ", i), Delta: 1, TTL: time.Hour})
		return err
	}
	upgradeNext := func([]int) func() {
		n := int(upgraded.Load()) + 1
		if n > peers {
			return func() {}
		}
		if n == 2 {
			if err := newCommand(0); !errors.Is(err, kv.ErrUnavailable) || !strings.Contains(err.Error(), "older release") {
				t.Errorf("with one peer upgraded, the new command gave: %v", err)
			}
		}
		noError(t, r.Stop(n))
		upgraded.Add(1)
		return func() {
			noError(t, r.Start(ctx, n))
			noError(t, r.Settle(ctx))
		}
	}
	underFaults(ctx, t, r, upgradeNext)
	for upgraded.Load() < peers {
		upgradeNext(nil)()
	}
	for i := 0; i < 64; {
		switch err := newCommand(i); {
		case err == nil:
			i++
		case ctx.Err() != nil:
			t.Fatalf("with all peers upgraded, the new command gave: %v", err)
		}
	}
}
