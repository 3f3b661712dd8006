package simring_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

// slowFile lets things happen before each write to it.
type slowFile struct {
	bytes.Buffer
	before func()
}

func (f *slowFile) Write(p []byte) (int, error) {
	f.before()
	return f.Buffer.Write(p)
}

// runOn is run on a given peer.
func (t *tasks) runOn(p *simring.Peer, f func(keys.Task) error) error {
	err, ended := errors.New("a task never ended"), false
	t.schedulers[p].Go(func(task keys.Task) { err, ended = f(task), true })
	t.RunUntil(func() bool { return ended }, time.Hour)
	return err
}

// bulky stores keys that fill an export's buffer several times, and some big values.
func bulky(t *testing.T, r *tasks, tag string) map[string]string {
	want := map[string]string{}
	all(t, r.Ring, r.Peers[0], 64, func(key string) wire.Op {
		want[key] = strings.Repeat(tag, 16<<10)
		return put(key, want[key])
	}, func(_ string, result wire.Result) bool { return result.Status == wire.OK })
	must(t, r.runOn(r.Peers[0], func(task keys.Task) (err error) {
		for i := 0; i < 8 && err == nil; i++ {
			key := fmt.Sprint("big", i)
			want[key] = strings.Repeat(tag, 5*chunkSize)
			_, err = task.Do(kv.Op{Kind: kv.Put, Key: key, Value: []byte(want[key])})
		}
		return err
	}))
	return want
}

// heldExport starts an export whose reader takes nothing until finish is called. If trickle
// is above zero, it takes a little after each such time.
func heldExport(r *tasks, p *simring.Peer, trickle time.Duration) (finish func() (map[string]string, error)) {
	var err error
	file, begun, held, ended := &slowFile{}, false, true, false
	r.schedulers[p].Go(func(task keys.Task) {
		file.before = func() {
			begun = true
			for since := r.Now(); held && (trickle == 0 || r.Now()-since < trickle); {
				held = task.Sleep(100*time.Millisecond) == nil && held
			}
		}
		_, err = task.Export(file)
		ended = true
	})
	r.RunUntil(func() bool { return begun || ended }, time.Minute)
	return func() (map[string]string, error) {
		held = false
		r.RunUntil(func() bool { return ended }, time.Minute)
		records, refusal := recordsOf(file.Bytes())
		if (err == nil) != (refusal == nil) {
			return nil, fmt.Errorf("the export ended with %v, and its check with %v", err, refusal) //nolint:errorlint // Neither is the cause.
		}
		return records, err
	}
}

func wantFailure(t *testing.T, err error, text string) {
	t.Helper()
	if !errors.Is(err, kv.ErrUnavailable) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want a failure that says %q", err, text)
	}
}

func openViews(r *tasks) (n int) {
	for _, p := range r.Up() {
		n += p.Disk.Views()
	}
	return n
}

func TestSlowExportKeepsItsMomentThroughWritesMovesAndSplits(t *testing.T) {
	r := txnRing(t, 3, nil)
	want := bulky(t, r, "a")
	arcs := len(r.Peers[0].Core.Arcs.Copies())
	finish := heldExport(r, r.Peers[0], 45*time.Second)
	bulky(t, r, "b")
	for range 6 {
		r.Add()
	}
	// The old chunks are collected meanwhile, and the lease runs out many times.
	r.Run(70 * time.Second)
	if leaders := countCopies(func(c wire.Copy) bool { return c.Leading }, r.Peers...); leaders <= arcs {
		t.Fatal("no arc has split")
	}
	got, err := finish()
	must(t, err)
	if !maps.Equal(got, want) {
		t.Fatalf("the export has %d keys, and not the %d of its moment", len(got), len(want))
	}
	r.Run(time.Second)
	if n := openViews(r); n > 0 {
		t.Fatalf("%d views are still open", n)
	}
}

func TestExportFailsClearlyAndFreesItsViews(t *testing.T) {
	for text, mishap := range map[string]func(r *tasks){
		"took nothing for a minute": func(r *tasks) { r.Run(70 * time.Second) },
		"does not answer":           func(r *tasks) { r.Peers[1].Crash(); r.Peers[2].Crash() },
		"has restarted": func(r *tasks) {
			for _, p := range r.Peers[1:] {
				p.Crash()
				p.Start()
			}
		},
		"short of room": func(r *tasks) {
			for _, p := range r.Peers {
				p.Disk.Capacity = 1 << 30
			}
			r.Run(2 * time.Second)
		},
	} {
		r := txnRing(t, 3, nil)
		bulky(t, r, "a")
		finish := heldExport(r, r.Peers[0], 0)
		mishap(r)
		_, err := finish()
		wantFailure(t, err, text)
		if !r.RunUntil(func() bool { return openViews(r) == 0 }, wire.PinLease+2*time.Second) {
			t.Errorf("%s: views are still open", text)
		}
	}
}

// busy has a writer on each of some peers put keys without a rest. It returns the longest put so far.
func busy(r *tasks, peers ...*simring.Peer) (longest *time.Duration) {
	longest = new(time.Duration)
	for _, p := range peers {
		r.schedulers[p].Go(func(task keys.Task) {
			for err := error(nil); err == nil; {
				began := r.Now()
				_, err = task.Do(kv.Op{Kind: kv.Put, Key: fmt.Sprint("busy", r.Rand().IntN(100))})
				*longest = max(*longest, r.Now()-began)
			}
		})
	}
	r.Run(time.Second)
	*longest = 0
	return longest
}

func discardExport(task keys.Task) error {
	_, err := task.Export(new(bytes.Buffer))
	return err
}

func TestExporterThatDiesHoldsNeitherWritersNorViews(t *testing.T) {
	var r *tasks
	var guest *simring.Peer
	r = txnRing(t, 5, func(op *wire.Op) {
		if op.Kind == wire.CheckArc && op.Pin.ID != 0 {
			op.Kind = kv.Stat // It is never sent.
			r.After(0, guest.Crash)
		}
	})
	guest = r.AddGuest()
	longest := busy(r, r.Peers[:5]...)
	r.schedulers[guest].Go(func(task keys.Task) { _ = discardExport(task) })
	r.Run(time.Second)
	if guest.Up() || openViews(r) == 0 || *longest < 100*time.Millisecond || *longest >= 200*time.Millisecond {
		t.Fatalf("a put took %v, with %d views open", *longest, openViews(r))
	}
	if !r.RunUntil(func() bool { return openViews(r) == 0 }, wire.PinLease+time.Second) {
		t.Fatal("views are still open")
	}
}

func TestBusyRingThatIsFarApartCanBeExported(t *testing.T) {
	r := txnRing(t, 5, nil)
	r.Latency = func(_, _ *sim.Node) time.Duration { return 80 * time.Millisecond }
	busy(r, slices.Repeat(r.Peers, 8)...)
	must(t, r.run(discardExport))
}

func TestExportWithoutFencesIsRightOrFails(t *testing.T) {
	// Ask for no fence, as a read-only guest ends up doing.
	r := txnRing(t, 3, func(op *wire.Op) {
		if op.Fences() {
			op.Pin = &wire.Pin{ID: op.Pin.ID}
		}
	})
	m := &moments{tasks: r, calls: 4}
	for range 40 {
		must(t, r.run(func(task keys.Task) error { m.export(task); return r.wrong }))
	}
	if r.done["export"] == 0 || r.done["transfer"] == 0 {
		t.Fatalf("only %v succeeded", r.done)
	}
}

func TestRingWithAnOlderReleaseIsExportedOnlyKeyByKey(t *testing.T) {
	r := withTasks(&simring.Trial{Ring: simring.New(1, core.Config{})}, map[string]int{}, nil)
	t.Cleanup(r.close)
	r.NewLevel = func() wire.Level { return machine.LevelBase }
	must(t, r.Grow(3))
	restartAt(t, r.Ring, r.Peers[0], machine.Latest)
	want := bulky(t, r, "a")
	wantFailure(t, r.runOn(r.Peers[0], discardExport), "--key-by-key")
	var file bytes.Buffer
	must(t, r.run(func(task keys.Task) error {
		_, err := task.ExportWith(&file, kv.ExportOptions{KeyByKey: true})
		return err
	}))
	if got, err := recordsOf(file.Bytes()); !maps.Equal(got, want) {
		t.Fatalf("the export has %d keys of %d: %v", len(got), len(want), err)
	}
}

func TestExportHasWhatCommittedIntentsWillLeave(t *testing.T) {
	unresolved := false
	r := txnRing(t, 3, func(op *wire.Op) {
		if unresolved && op.Kind == wire.Resolve {
			op.Kind = kv.Stat // It is never sent.
		}
	})
	big, until := bytes.Repeat([]byte("b"), 3*chunkSize), r.Peers[0].Node.Clock().Add(time.Hour).UnixMilli()
	var txn kv.Txn
	must(t, r.run(func(task keys.Task) error {
		err := task.GrantLease("lease", time.Minute)
		// Each kind comes several times, since the keys of the arc that decides get no intents.
		for i := range 3 {
			for kind, op := range []kv.Op{
				{Kind: kv.Put, Value: []byte("new")},
				{Kind: kv.Put, Value: []byte("new"), KeepTTL: true},
				{Kind: kv.Put, Value: []byte("new"), Lease: "lease"},
				{Kind: kv.Touch, ExpireAt: until + 1},
				{Kind: kv.Remove},
			} {
				op.Key = fmt.Sprint(kind, "/", i)
				_, unstored := task.Do(kv.Op{Kind: kv.Put, Key: op.Key, Value: big, ExpireAt: until})
				txn.Then, err = append(txn.Then, op), errors.Join(err, unstored)
			}
		}
		unresolved = true
		_, undone := task.Transact(txn)
		return errors.Join(err, undone)
	}))
	during := exportOf(t, r)
	if leftOfTransactions(r.Peers[0]) == nil {
		t.Fatal("the export met no intent")
	}
	unresolved = false
	r.Run(5 * time.Second)
	after := exportOf(t, r)
	if records, err := recordsOf(after); len(records) != 9 || records["3/0"] != string(big) || records["2/0"] != "" {
		t.Fatalf("the export has %v: %v", records, err)
	}
	// The order of the records differs, until a ring has sorted them.
	other := txnRing(t, 1, nil)
	importInto(t, other, during, kv.ImportOptions{})
	if !bytes.Equal(exportOf(t, other), after) {
		t.Fatal("the export differs from one after the intents were resolved")
	}
}

func TestOnlyTheCheckSavesAnExportWhoseFencesLapse(t *testing.T) {
	for _, checked := range []bool{true, false} {
		r := txnRing(t, 3, func(op *wire.Op) {
			if !checked && op.Kind == wire.CheckArc && op.Pin.ID != 0 {
				op.Kind = wire.PinArc // The planted bug: this answers with the view's own version.
			}
		})
		guest := r.AddGuest()
		r.Run(time.Second)
		must(t, r.runOn(guest, discardExport)) // Now it knows the arcs.
		// Half of the ring is pinned long after the other half has gone on.
		r.After(300*time.Millisecond, lose(r.Ring, func(_, _ guid.ID, m proc.Message) bool {
			request, ok := m.(*wire.Request)
			return ok && request.Op.Kind == wire.PinArc && request.Op.From>>63 == 1
		}))
		// A member's puts would draw the lead to it, and a new leader has no view to answer with.
		m := &moments{tasks: r}
		r.schedulers[guest].Go(func(task keys.Task) {
			for err := error(nil); err == nil && len(m.steps) < 200; {
				err = m.step(task)
			}
		})
		must(t, r.runOn(guest, func(task keys.Task) error { m.export(task); return nil }))
		if r.done["export"] != 1 || checked != (r.wrong == nil) {
			t.Errorf("with the check %t, %d exports ended, and the verdict is %v", checked, r.done["export"], r.wrong)
		}
	}
}
