package simring_test

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/keys/simtask"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

var keySeeds = flag.Uint64("key-seeds", 3, "how many seeds the search of big values, lists, watches, exports and locks tries")

// losingData are the faults that only the checker of plain keys can allow for.
var losingData = []string{"lost majority", "stop and loss in a pair"}

// chunkSize makes a value of a hundred bytes a big one.
const chunkSize = 32

// tasks runs the code of internal/keys on the peers of a trial.
type tasks struct {
	*simring.Trial
	schedulers map[*simring.Peer]*simtask.Scheduler[keys.Task]
	// meddle, if set, may change each operation: it plants a bug.
	meddle func(*wire.Op)
	// done counts what succeeded under the faults, by kind.
	done  map[string]int
	wrong error
}

func tryTasks(seed uint64, done map[string]int, meddle func(*wire.Op)) (*simring.Trial, error) {
	t := withTasks(simring.NewTrial(seed, losingData...), done, meddle)
	// Chunks are many times the bytes of plain keys, and would make hundreds of arcs.
	t.Config.Arcs.Limits.ArcBytes *= 10
	// A scrub must reach each arc before the trial ends.
	t.Config.Arcs.ScrubEvery = time.Second
	// Large rings are for the search of plain keys: here one would cost as much as twenty seeds.
	t.Size = min(t.Size, 7)
	err := t.Try(func(*simring.Trial) func() error {
		archive, values, locks := t.archive(), t.values(), t.locks()
		names, watches := t.names(), t.watches(250*time.Millisecond, 2)
		transactions := t.transactions(100 * time.Millisecond)
		// The last one imports an export, which brings back keys that the others have removed.
		return func() error { return errors.Join(names(), locks(), values(), transactions(), watches(), archive()) }
	})
	err = errors.Join(t.wrong, err)
	t.close()
	return t.Trial, err
}

func (t *tasks) equip(p *simring.Peer, config *core.Config) {
	if old := t.schedulers[p]; old != nil {
		old.Close()
	}
	s := simtask.New(p.Node, func(op wire.Op, done func(wire.Result)) {
		if t.meddle != nil {
			t.meddle(&op)
		}
		p.Core.Arcs.Do(op, done)
	}, keys.Tasks(chunkSize))
	t.schedulers[p] = s
	config.Arcs.Unfinished = func(a wire.Arc, overdue kv.Version) { s.Go(func(task keys.Task) { task.FinishTxns(a, overdue) }) }
	config.Arcs.SettleLeases = func(work []wire.Unsettled) { s.Go(func(task keys.Task) { task.SettleLeases(work) }) }
	config.Arcs.UploadEnded = func(id string) { s.Go(func(task keys.Task) { _ = task.Collect(id) }) }
}

func (t *tasks) failf(format string, args ...any) {
	if t.wrong == nil {
		t.wrong = fmt.Errorf("at %v: %s", t.Now(), fmt.Sprintf(format, args...))
	}
}

// every starts f on some peer about once in each period, while the faults are on.
func (t *tasks) every(period time.Duration, f func(*simring.Peer, keys.Task)) {
	if !t.Running() {
		return
	}
	if p := t.AnyUp(); p != nil {
		t.schedulers[p].Go(func(task keys.Task) { f(p, task) })
	}
	t.After(time.Duration(t.Rand().Int64N(int64(2*period))), func() { t.every(period, f) })
}

// run runs f to its end, on a ring without faults.
func (t *tasks) run(f func(keys.Task) error) error {
	err, ended := errors.New("a task never ended"), false
	t.schedulers[t.AnyUp()].Go(func(task keys.Task) { err, ended = f(task), true })
	t.RunUntil(func() bool { return ended }, 5*time.Minute)
	return err
}

func TestKeysUnderFaults(t *testing.T) {
	done, failed := map[string]int{}, 0
	// A few seeds under harsh faults may let no task of some kind succeed.
	untried := func(kind string) bool { return done[kind] == 0 && *keySeeds > 1 }
	kinds := []string{"big put", "big get", "list", "export", "import", "event put", "lock", "lock after a wait", "revoked key", "sorted list", "prefix removal"}
	for n := uint64(0); (n < *keySeeds || n < 20 && slices.ContainsFunc(kinds, untried)) && failed < 5; n++ {
		seed := *firstSeed + n
		if _, err := tryTasks(seed, done, nil); err != nil {
			failed++
			t.Errorf("seed %d (replay with -run KeysUnderFaults -seed %d -key-seeds 1): %v", seed, seed, err)
		}
	}
	t.Logf("%d seeds: %v", *keySeeds, done)
	for _, kind := range kinds {
		if untried(kind) {
			t.Errorf("no %s succeeded, so none was checked", kind)
		}
	}
}

func TestKeysSearchCatchesPlantedBugs(t *testing.T) {
	for symptom, plant := range map[string]func(*wire.Op){
		"the last read": func(op *wire.Op) {
			if op.Table == wire.Uploads && op.Kind == kv.Stat {
				op.Key += "x" // The collector takes every upload for ended.
			}
		},
		"at once": func(op *wire.Op) {
			if op.Table == wire.Locks && op.TTL > 0 {
				op.TTL /= 20
			}
		},
	} {
		caught := false
		for seed := uint64(1); seed < 20 && !caught; seed++ {
			_, err := tryTasks(seed, map[string]int{}, plant)
			caught = err != nil && strings.Contains(err.Error(), symptom)
		}
		if !caught {
			t.Errorf("no seed failed with %q", symptom)
		}
	}
}

func TestKeysReplayExactly(t *testing.T) {
	a, _ := tryTasks(1, map[string]int{}, nil)
	b, _ := tryTasks(1, map[string]int{}, nil)
	if a.Fingerprint != b.Fingerprint {
		t.Fatal("one seed ran in two ways")
	}
}
