package store

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

var thorough = flag.Bool("thorough", false, "fail every call and plant every missing sync, not just a sample")

// promise is what a folder has acknowledged.
type promise struct {
	life uint64
	// log is what the log must end with, but for an append under way. The state is
	// one of states, which are two while a commit is under way.
	log    string
	states []contentsMap
	// file is the content of a file that was replaced, and losses the number of reports.
	file   string
	losses int
}

// observe returns what a folder that was just opened holds, and so will build on.
func observe(b *bench) (promise, error) {
	state, err := b.scanAll()
	file, _ := os.ReadFile(filepath.Join(b.dir, "file"))
	reports, _ := filepath.Glob(filepath.Join(b.dir, stateDir+asideSuffix+"*", lossFile))
	losses := 0
	for _, report := range reports {
		text, _ := os.ReadFile(report)
		losses += min(len(text), 1)
	}
	return promise{b.Life(), b.replayed(), []contentsMap{state}, string(file), losses}, err
}

func (p promise) check(got promise, err error) error {
	switch {
	case err != nil:
		return err
	case p.life != 0 && got.life != p.life:
		return errors.New("it has a new life")
	case !strings.Contains(got.log, p.log):
		return errors.New("the log lacks an append")
	case !slices.ContainsFunc(p.states, func(want contentsMap) bool { return maps.Equal(got.states[0], want) }):
		return errors.New("the state is that of no recent commit")
	case !strings.HasPrefix(got.file, p.file):
		return errors.New("a replaced file is lost")
	case got.losses < p.losses:
		return errors.New("a report of a loss is lost")
	}
	return nil
}

// trial takes a folder through all that it does with files, on a forgetful disk.
type trial struct {
	t    *testing.T
	disk *forgetful
	dir  string
	b    *bench
	// The disk's lock guards these.
	promise promise
	broken  error
	cuts    int
}

func newTrial(t *testing.T, windows bool, skip string) *trial {
	root := t.TempDir()
	x := &trial{t: t, disk: newForgetful(root), dir: filepath.Join(root, "peer"), promise: promise{states: []contentsMap{{}}}}
	x.disk.windows, x.disk.skip = windows, skip
	return x
}

func (x *trial) end() {
	_ = x.close()
	x.disk.close()
	must(x.t, os.RemoveAll(x.dir))
}

func (x *trial) locked(f func()) {
	x.disk.mu.Lock()
	defer x.disk.mu.Unlock()
	f()
}

// cutPower checks what a loss of power would leave now, by some draws of chance.
func (x *trial) cutPower(draws int) {
	for draw := 0; draw <= draws && x.broken == nil; draw++ {
		var chance *rand.Rand
		if draw > 0 {
			chance = rand.New(rand.NewPCG(uint64(x.cuts), 1))
		}
		x.cuts++
		image := filepath.Dir(x.dir) + "-image"
		x.disk.image(image, chance)
		b, err := tryBench(x.t, filepath.Join(image, "peer"), Options{}, unsynced{}, false)
		if err == nil {
			err = errors.Join(x.promise.check(observe(b)), b.Close())
		}
		x.broken = errors.Join(err, os.RemoveAll(image))
	}
}

// unsynced makes the checks fast.
type unsynced struct{ system }

func (unsynced) SyncDir(string) error { return nil }

func (x *trial) open() error {
	b, err := tryBench(x.t, x.dir, withBundles, x.disk, x.disk.windows)
	if err != nil {
		return err
	}
	x.b = b
	found, err := observe(b)
	if err != nil && !errors.Is(err, ErrDamaged) {
		return err // A read was made to fail.
	}
	x.locked(func() {
		x.broken = errors.Join(x.broken, x.promise.check(found, err))
		x.promise = found
	})
	return nil
}

func (x *trial) close() error {
	b := x.b
	if b == nil {
		return nil
	}
	x.b = nil
	return b.Close()
}

func (x *trial) append(part Part) error {
	err := x.b.try(func(done func()) { x.b.Append([]Part{part}, done) })
	if err == nil {
		x.locked(func() { x.promise.log += string(part.Data) })
	}
	return err
}

// put commits values of a size. Those that are logged go through the log first.
func (x *trial) put(size int, logged bool, keys ...string) error {
	state, next := NewState(x.b), maps.Clone(x.promise.states[0])
	for _, key := range keys {
		part := Part{Data: bytes.Repeat([]byte(key), size/len(key)), Place: new(Place)}
		next[key] = string(part.Data)
		if !logged {
			state.Put(key, part.Data)
			continue
		}
		if err := x.append(part); err != nil {
			return err
		}
		state.PutLogged(key, nil, part.Data, part)
	}
	x.locked(func() { x.promise.states = append(x.promise.states, next) })
	err := x.b.try(state.Commit)
	if err == nil {
		x.locked(func() { x.promise.states = []contentsMap{next} })
	}
	return err
}

// damage spoils a file of the closed state, durably, and opens the folder.
func (x *trial) damage(pattern string, change func([]byte) []byte, losses int) error {
	if err := x.close(); err != nil {
		return err
	}
	files, _ := filepath.Glob(filepath.Join(x.dir, stateDir, pattern))
	x.locked(func() {
		inPlace(x.t, files[0], change)
		x.promise.losses += losses
		x.disk.node(files[0]).data = x.disk.node(files[0]).read()
	})
	return x.open()
}

func (x *trial) steps() []func() error {
	text := func(s string) func() error { return func() error { return x.append(Part{Data: []byte(s)}) } }
	put := func(size int, logged bool, keys ...string) func() error {
		return func() error { return x.put(size, logged, keys...) }
	}
	rotate := func() error { x.b.Rotate(); return text("rotated;")() }
	trim := func() error {
		x.locked(func() { x.promise.log = "rotated;" })
		x.b.Trim()
		return text("trimmed;")()
	}
	sweep := func() error {
		_, err := x.b.records.sweep(sweepPlan{below: 0.9, room: 1 << 30, bundles: 1 << 30}, nil)
		return err
	}
	replace := func() error {
		err := replaceFile(x.disk, filepath.Join(x.dir, "file"), []byte("content"))
		if err == nil {
			x.locked(func() { x.promise.file = "content" })
		}
		return err
	}
	reopen := func() error {
		if err := x.close(); err != nil {
			return err
		}
		return x.open()
	}
	nextMemtable := func() error {
		for first := x.b.records.memtable; x.b.records.memtable == first; {
			if err := x.b.records.pad(memtable); err != nil {
				return err
			}
		}
		return nil
	}
	loseOne := func() error {
		x.locked(func() {
			rest := maps.Clone(x.promise.states[0])
			delete(rest, "small")
			x.promise.life, x.promise.states = 0, append(x.promise.states, rest)
		})
		return x.damage("*.sst", flip("smallsmallsmall"), 1)
	}
	many := strings.Fields("k0 k1 k2 k3 k4 k5 k6 k7 k8 k9 l0 l1 l2 l3 l4 l5 l6 l7 l8 l9") // enough for a bundle
	return []func() error{
		x.open, text("first;"), put(100, false, "small"), replace,
		rotate, rotate, rotate, trim,
		put(inlineLimit+99, true, "a", "b"), put(directSize, true, "c"), put(inlineLimit+99, false, "d", "e"),
		rotate, trim, put(10, false, "a", "c", "d"), sweep, sweep,
		put(200, false, many...), put(300, false, many[:12]...), put(100, false, many...), sweep, sweep,
		reopen, put(10, false, "f"), func() error { return x.damage("MANIFEST", flipAt(1), 0) }, loseOne,
		put(10, false, "g"), nextMemtable, put(10, false, "h"), text("last;"),
	}
}

// losePower cuts the power before each sync, and after each step.
func losePower(t *testing.T, windows bool, skip string, every, draws int) (sites map[string]bool, broken error) {
	x := newTrial(t, windows, skip)
	defer x.end()
	syncs := 0
	x.disk.before = func(call string) error {
		if call == "sync" {
			syncs++
			if syncs%every == 0 {
				x.cutPower(draws)
			}
		}
		return nil
	}
	for i, step := range x.steps() {
		must(t, step())
		x.locked(func() {
			x.cutPower(draws)
			broken = x.broken
		})
		if broken != nil {
			return nil, fmt.Errorf("step %d: %w", i, broken)
		}
	}
	return x.disk.sites, nil
}

// failCall fails one call, of a kind or of any. After any error but a shortage, the process is as good
// as dead: it starts again, writes, and then loses power. It reports whether there
// was such a call.
func failCall(t *testing.T, kind string, number int, cause error, skip string) (reached bool, broken error) {
	x := newTrial(t, false, skip)
	defer x.end()
	calls, dead := 0, false
	x.disk.before = func(call string) error {
		if kind == "" || call == kind {
			calls++
		}
		if calls == number && !reached || dead {
			reached, dead = true, !IsShortage(cause)
			return cause
		}
		return nil
	}
	for _, step := range x.steps() {
		if step() != nil {
			break
		}
		stop := false
		x.locked(func() { stop = reached })
		if stop {
			break
		}
	}
	_ = x.close()
	x.disk.before = func(string) error { return nil }
	if err := x.open(); err != nil {
		return reached, err
	}
	x.locked(func() { x.cutPower(0) })
	must(t, x.put(inlineLimit+99, true, "after"))
	x.locked(func() {
		x.cutPower(0)
		broken = x.broken
	})
	return reached, broken
}

func sample(quick, all int) int {
	if *thorough {
		return all
	}
	return quick
}

func TestLossOfPowerKeepsAllThatWasAcknowledged(t *testing.T) {
	for name, windows := range map[string]bool{"unix": false, "windows": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, broken := losePower(t, windows, "", sample(9, 1), sample(0, 1))
			must(t, broken)
		})
	}
}

func TestFailureOfAnyCallKeepsAllThatWasAcknowledged(t *testing.T) {
	for _, cause := range []error{syscall.EROFS, syscall.ENOSPC} {
		t.Run(cause.Error(), func(t *testing.T) {
			t.Parallel()
			reached, step := true, sample(47, 1)
			for call := step; reached; call += step {
				var broken error
				if reached, broken = failCall(t, "", call, cause, ""); broken != nil {
					t.Fatalf("call %d: %v", call, broken)
				}
			}
		})
	}
}

func TestEachMissingSyncIsCaught(t *testing.T) {
	if !*thorough {
		t.Skip("needs -thorough")
	}
	for _, windows := range []bool{false, true} {
		sites, broken := losePower(t, windows, "", 1<<30, 0)
		must(t, broken)
		for _, site := range slices.Sorted(maps.Keys(sites)) {
			// The format's name is synced by a helper that others need, and again by the opening.
			twice := strings.Count(site, "<") == 1 && strings.Contains(site, "<format.go")
			if twice || windows && !strings.Contains(site, "copies.go") {
				continue
			}
			_, broken := losePower(t, windows, site, 1<<30, 0)
			if broken == nil {
				_, broken = losePower(t, windows, site, 1, 2)
			}
			for call, reached := 1, !windows; broken == nil && reached; call++ {
				reached, broken = failCall(t, "sync", call, syscall.EROFS, site)
			}
			t.Logf("%s: %v", site, broken)
			if broken == nil {
				t.Errorf("nothing needs the sync at %s", site)
			}
		}
	}
}
