package dht_test

import (
	"slices"
	"testing"
	"time"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/testnet"
)

func TestRecoveryListsATransactionThatWasUnderWay(t *testing.T) {
	t.Parallel()
	ctx, r := bounded(t), testnet.ForTest(t, 2, dht.Config{ReplaceAfter: time.Hour})
	survivor, keys := r.Node(0), []string{"a", "b", "c", "d", "e", "f", "g", "h"}
	held := make(chan error, 2)
	go func() {
		_, err := survivor.Hold(ctx, keys, func() kv.Txn {
			r.Kill(1)
			held <- nil
			<-ctx.Done()
			return kv.Txn{}
		})
		held <- err
	}()
	noError(t, <-held)
	var plan []dht.Outage
	waitUntil(t, "the survivor has a plan", func() bool { plan, _ = survivor.PlanRecovery(ctx); return len(plan) == 16 })
	for when, outages := range map[string][]dht.Outage{"before": plan, "after": sure(survivor.Recover(ctx, plan))} {
		var torn []ring.Torn
		for _, o := range outages {
			torn = append(torn, o.Torn...)
		}
		foreign := func(key string) bool { return !slices.Contains(keys, key) }
		if len(torn) != 1 || len(torn[0].Keys) == 0 || slices.ContainsFunc(torn[0].Keys, foreign) {
			t.Errorf("%s the recovery, it lists %+v", when, torn)
		}
	}
}
