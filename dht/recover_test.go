package dht_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

func TestRecoveryRevivesArcsAndSetsLostWritesAside(t *testing.T) {
	t.Parallel()
	ctx, r := bounded(t), testnet.ForTest(t, 3, dht.Config{ReplaceAfter: time.Hour})
	eachSeed(t, r.Node(0), kv.Put)
	if plan := sure(r.Node(0).PlanRecovery(ctx)); len(plan) > 0 {
		t.Fatalf("a sound ring would recover %v", plan)
	}
	waitUntil(t, "peer 0 has every key", func() bool {
		for i := range seedKeys {
			if _, err := r.Node(0).Do(ctx, kv.Op{Key: seedKey(i), Stale: true}); err != nil {
				return false
			}
		}
		return true
	})
	r.Kill(0)
	var lost kv.Version
	waitUntil(t, "the others have a write of their own", func() bool {
		lost, _ = r.Node(1).Put(ctx, "late", []byte("write"))
		return lost != 0
	})
	r.Kill(1)
	r.Kill(2)

	survivor := sure(r.Restart(ctx, 0))
	var plan []dht.Outage
	waitUntil(t, "the survivor has a plan", func() bool { plan, _ = survivor.PlanRecovery(ctx); return len(plan) > 0 })
	if len(plan) != 16 || plan[0].Holder != survivor.ID() || len(plan[0].Missing) != 2 {
		t.Fatalf("the plan is %v", plan)
	}
	hopeful := slices.Clone(plan)
	hopeful[15].Missing = hopeful[15].Missing[:1]
	_, err := survivor.Recover(ctx, hopeful)
	wantKind(t, err, kv.ErrCondition)
	if revived := sure(survivor.Recover(ctx, plan)); len(revived) != len(plan) {
		t.Fatalf("revived only %v", revived)
	}
	if again := sure(survivor.Recover(ctx, plan)); len(again) > 0 {
		t.Fatalf("revived %v twice", again)
	}
	eachSeed(t, survivor, kv.Get)

	sure(r.Restart(ctx, 1))
	sure(r.Restart(ctx, 2))
	noError(t, r.Settle(ctx))
	_, err = r.Node(1).Get(ctx, "late")
	wantKind(t, err, kv.ErrNotFound)
	waitUntil(t, "a file that was set aside brings the lost write back", func() bool {
		for _, path := range sure(filepath.Glob(filepath.Join(r.Dir(1), "set-aside", "*"))) {
			file := sure(os.Open(path))
			_, err := survivor.Import(ctx, file, kv.ImportOptions{})
			if file.Close(); errors.Is(err, kv.ErrInvalid) {
				t.Fatal(err)
			}
		}
		found, err := survivor.Do(ctx, kv.Op{Key: "late"})
		return err == nil && string(found.Value) == "write" && found.Version > lost
	})
}

func TestPeerThatForgotTheRingTakesNoLiveReplicaForLost(t *testing.T) {
	t.Parallel()
	ctx, r := bounded(t), testnet.ForTest(t, 1, dht.Config{ReplaceAfter: time.Hour})
	known := filepath.Join(r.Dir(0), "known")
	var nobody []byte
	waitUntil(t, "the founder has saved whom it knows", func() bool { nobody, _ = os.ReadFile(known); return nobody != nil })
	sure(r.Add(ctx, dht.Member))
	sure(r.Add(ctx, dht.Member))
	noError(t, r.Settle(ctx))
	// As after a crash that comes before the joiners are saved.
	r.Kill(0)
	waitUntil(t, "the others have given it up", func() bool {
		return len(sure(r.Node(1).Status(ctx)).LeafSet)+len(sure(r.Node(2).Status(ctx)).LeafSet) == 2
	})
	noError(t, errors.Join(os.WriteFile(known, nobody, 0o600), os.RemoveAll(filepath.Join(r.Dir(0), "addresses"))))
	n := sure(r.Restart(ctx, 0))
	sure(insist(ctx, n, kv.Op{Kind: kv.Put, Key: "k"}))
	if plan := sure(n.PlanRecovery(ctx)); len(plan) > 0 {
		t.Fatalf("a sound ring would recover %v", plan)
	}
}
