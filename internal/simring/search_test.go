package simring_test

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kringle/kringle/internal/simring"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the fault search")
	seeds     = flag.Uint64("seeds", 20, "how many seeds the fault search tries")
	failures  = flag.Int64("failures", 5, "how many failed seeds end the search")
	without   = flag.String("without", "", "kinds of fault to leave out, with commas between")
)

// enoughSeeds draw every kind of fault many times.
const enoughSeeds = 500

func TestMain(m *testing.M) {
	// Trials make much garbage and keep little, so the default would collect all the time.
	debug.SetGCPercent(1000)
	debug.SetMemoryLimit(1 << 30)
	m.Run()
}

func newTrial(seed uint64) *simring.Trial {
	return simring.NewTrial(seed, strings.Split(*without, ",")...)
}

// try turns a panic into a failure, so that its seed is known.
func try(trial *simring.Trial) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return trial.Try(simring.Registers)
}

type tally map[string]int

func (t tally) add(more map[string]int) {
	for kind, n := range more {
		t[kind] += n
	}
}

func (t tally) String() string {
	var lines strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(t)) {
		fmt.Fprintf(&lines, "\n%9d %s", t[kind], kind)
	}
	return lines.String()
}

func TestFaultSearch(t *testing.T) {
	var (
		tried        atomic.Uint64
		failed       atomic.Int64
		workers      sync.WaitGroup
		mu           sync.Mutex
		faults, seen = tally{}, tally{}
	)
	search := func(seed uint64) {
		trial := newTrial(seed)
		if *seeds == 1 {
			trial.Log = t.Logf
		}
		if err := try(trial); err != nil {
			failed.Add(1)
			t.Errorf("seed %d (replay with -run 'FaultSearch$' -seed %d -seeds 1): %v", seed, seed, err)
		}
		mu.Lock()
		defer mu.Unlock()
		faults.add(trial.Faults)
		seen.add(trial.Seen)
		seen["seed"]++
		seen["message relayed"] += trial.Relayed()
		if trial.NewZone != nil {
			seen["seed with zones"]++
		}
		if trial.Upgrading {
			seen["seed with two releases"]++
		}
		if trial.Size > 12 {
			seen["ring of over 12 peers"]++
		}
	}
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := tried.Add(1); n <= *seeds && failed.Load() < *failures; n = tried.Add(1) {
				search(*firstSeed + n - 1)
			}
		})
	}
	workers.Wait()
	t.Logf("faults that happened:%v\nwhat succeeded:%v", faults, seen)
	if *seeds > 1 && seen["put"] == 0 {
		t.Error("no put succeeded, so nothing was checked")
	}
	for _, kind := range simring.FaultKinds() {
		if seen["seed"] >= enoughSeeds && faults[kind] == 0 && !strings.Contains(*without, kind) {
			t.Errorf("no %s happened", kind)
		}
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(4) {
		a, b := newTrial(seed), newTrial(seed)
		must(t, try(a))
		must(t, try(b))
		if a.Fingerprint != b.Fingerprint || a.String() != b.String() {
			t.Fatalf("seed %d ran in two ways", seed)
		}
	}
}
