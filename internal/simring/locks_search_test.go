package simring_test

import (
	"errors"
	"flag"
	"strings"
	"testing"

	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

var lockSeeds = flag.Uint64("lock-seeds", 2, "how many seeds the search of only locks and leases tries")

// tryLocks is the part of tryTasks that has locks and leases, at a fraction of its cost.
func tryLocks(seed uint64, done map[string]int, meddle func(*wire.Op)) error {
	t := withTasks(simring.NewTrial(seed, losingData...), done, meddle)
	t.Config.Arcs.Limits.ArcBytes *= 3
	t.Size = min(t.Size, 7)
	err := t.Try(func(*simring.Trial) func() error { return t.locks() })
	t.close()
	return errors.Join(t.wrong, err)
}

func TestLocksUnderFaults(t *testing.T) {
	done := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*lockSeeds; seed++ {
		if err := tryLocks(seed, done, nil); err != nil {
			t.Errorf("seed %d (replay with -run LocksUnderFaults -seed %d -lock-seeds 1): %v", seed, seed, err)
		}
	}
	t.Logf("%d seeds: %v", *lockSeeds, done)
}

func TestLockAndLeaseSearchCatchesPlantedBugs(t *testing.T) {
	replace := func(kind, with kv.Kind) func(*wire.Op) {
		return func(op *wire.Op) {
			if op.Kind == kind {
				op.Kind = with
			}
		}
	}
	for symptom, plant := range map[string]func(*wire.Op){
		"jumped the queue":            replace(wire.QueueForLock, wire.TakeLock),
		"went before its lease ended": replace(wire.RenewLease, wire.JoinLease),
		"outlived": func(op *wire.Op) {
			if op.Kind == wire.JoinLease {
				op.From = 0 // The lease looks for its keys in the wrong place.
			}
		},
	} {
		caught := false
		for seed := uint64(1); seed < 20 && !caught; seed++ {
			err := tryLocks(seed, map[string]int{}, plant)
			caught = err != nil && strings.Contains(err.Error(), symptom)
		}
		if !caught {
			t.Errorf("no seed failed with %q", symptom)
		}
	}
}
