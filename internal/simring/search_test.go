package simring_test

import (
	"flag"
	"strings"
	"testing"

	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/simring"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the fault search")
	seeds     = flag.Uint64("seeds", 40, "how many seeds the fault search tries")
	until     = flag.String("until", "", "pass over other failures, and stop at the first whose report has this text")
)

func TestFaultSearch(t *testing.T) {
	var acknowledged, injected, failed int
	for seed := *firstSeed; seed < *firstSeed+*seeds && failed < 5 && (failed == 0 || *until == ""); seed++ {
		trial := simring.NewTrial(seed)
		if err := trial.Try(simring.Registers); err != nil && strings.Contains(err.Error(), *until) {
			failed++
			t.Errorf("seed %d (replay with -run FaultSearch -seed %d -seeds 1): %v", seed, seed, err)
		}
		acknowledged, injected = acknowledged+trial.Acknowledged, injected+trial.Injected
	}
	t.Logf("%d seeds, %d faults, %d operations acknowledged", *seeds, injected, acknowledged)
	if acknowledged == 0 {
		t.Error("no operation succeeded, so nothing was checked")
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(4) {
		a, b := simring.NewTrial(seed), simring.NewTrial(seed)
		must(t, a.Try(simring.Registers))
		must(t, b.Try(simring.Registers))
		if a.Fingerprint != b.Fingerprint || a.String() != b.String() {
			t.Fatalf("seed %d ran in two ways", seed)
		}
	}
}

func TestSearchCatchesADiskThatAnswersBeforeItsSync(t *testing.T) {
	for seed := range uint64(500) {
		trial := simring.NewTrial(seed)
		if !strings.Contains(strings.Join(trial.Mix, ","), "power cut") {
			continue
		}
		trial.OnStart = func(p *simring.Peer, _ *core.Config) { p.Disk.Lying = true }
		if err := trial.Try(simring.Registers); err != nil && strings.Contains(err.Error(), "not linearizable") {
			return
		}
	}
	t.Fatal("no seed lost an acknowledged write")
}
