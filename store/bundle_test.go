package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var (
	withBundles    = Options{bundleAbove: 1}
	withoutBundles = Options{bundleAbove: math.MaxInt64}
)

// bothWays runs a test with all records loose, and with bundles.
func bothWays(t *testing.T, test func(*testing.T, Options)) {
	t.Run("loose", func(t *testing.T) { test(t, withoutBundles) })
	t.Run("bundled", func(t *testing.T) { test(t, withBundles) })
}

func (b *bench) countRecords() (bundled, loose int) {
	v := b.records.view(true)
	defer v.Close()
	v.at.pages.Ascend(firstUserKey, func(_ string, p page) bool {
		loose += len(p.marks)
		if p.bundle != nil {
			bundled += int(p.bundle.count)
		}
		return true
	})
	return bundled, loose
}

func (b *bench) sweep() sweepResult {
	result, err := b.records.sweep(sweepPlan{below: 0.5, room: 1 << 30, bundles: 1 << 30}, nil)
	must(b.t, err)
	return result
}

// randomChanges is a run of neighbouring keys or a few scattered ones, of one of several shapes.
func randomChanges(r *rand.Rand, want contentsMap) *Batch {
	const keys = 3000
	prefix := []string{"a", "n/some/folder/", "n/" + strings.Repeat("long", 200), "z"}[r.IntN(4)]
	size := []int{1, 100, 100, SmallSize}[r.IntN(4)]
	step, removals := []int{1, 2, 20, 300}[r.IntN(4)], []int{0, 10, 60, 100}[r.IntN(4)]
	batch, first := new(Batch), r.IntN(keys)
	for i := first; i < min(first+r.IntN(1000)*step, keys); i += 1 + r.IntN(step) {
		key, value := fmt.Sprint(prefix, i), random(r, 1+r.IntN(size))
		switch n := r.IntN(100); {
		case n < removals:
			batch.Set(key, nil)
			delete(want, key)
			continue
		case n == 99:
			value = random(r, SmallSize+1+r.IntN(inlineLimit))
		}
		batch.Set(key, value)
		want[key] = string(value)
	}
	return batch
}

func TestBundlesAgreeWithAMapWhileTheirRoomIsFreed(t *testing.T) {
	t.Parallel()
	b, want := openBench(t, t.TempDir(), withBundles), contentsMap{}
	r, moves := rand.New(rand.NewPCG(7, 8)), 0
	for round := range 150 {
		view, old := b.View(), maps.Clone(want)
		batch := randomChanges(r, want)
		b.commit(batch)
		if round%5 == 0 && b.sweep().moved {
			moves++
		}
		for key := range batch.All {
			b.expect(key, []byte(want[key]))
			b.expect(key+"0", []byte(want[key+"0"]))
		}
		seen := contentsMap{}
		must(t, view.Scan(firstUserKey, afterAll, Whole, func(key string, v Value) bool {
			seen[key] = string(v.Data)
			return true
		}))
		view.Close()
		if !maps.Equal(seen, old) {
			t.Fatalf("round %d: an older view has %d keys, want %d, or their values differ", round, len(seen), len(old))
		}
		if round%40 == 39 {
			b = b.reopen(withBundles)
		}
	}
	defer b.Close()
	b.expectAll(want)
	if bundled, loose := b.countRecords(); moves == 0 || bundled < 2*loose || len(b.asides()) > 0 {
		t.Fatalf("%d sweeps moved anything; %d records are bundled and %d loose; set aside: %v", moves, bundled, loose, b.asides())
	}
	var batch Batch
	for key := range want {
		batch.Set(key, nil)
	}
	b.commit(&batch)
	eventually(t, "all files are removed", func() bool { return b.largeBytes() == 0 })
}

func TestOnlyALargeStateHasBundles(t *testing.T) {
	t.Parallel()
	b, want := openBench(t, t.TempDir(), Options{}), contentsMap{}
	defer b.Close()
	b.fill(want, "a", bundleAbove/100, "first")
	if b.largeBytes() > 0 {
		t.Fatal("a small state made bundles")
	}
	b.fill(want, "b", 1000, "first")
	if bundled, _ := b.countRecords(); bundled < 1000 {
		t.Fatalf("a large one has only %d records in bundles", bundled)
	}
}

// bundledFolder has 1,000 keys in bundles, of which one is hidden by a newer value and one erased.
func bundledFolder(t *testing.T) (*bench, contentsMap) {
	b, want := openBench(t, t.TempDir(), withBundles), contentsMap{}
	b.fill(want, "k", 1000, "first")
	b.fill(want, "k", 1, "second")
	b.set("k501-key", nil)
	delete(want, "k501-key")
	if bundled, loose := b.countRecords(); bundled != 1000 || loose != 2 {
		t.Fatalf("%d records are bundled and %d loose", bundled, loose)
	}
	return b, want
}

func TestDamagedBundleEndsTheStoreAndCostsOnlyWhatIsUnreadable(t *testing.T) {
	for name, harm := range map[string]struct {
		change func([]byte) []byte // nil deletes the file
		// lost is the most keys that it may cost.
		lost int
	}{
		"value":   {flip("first of 500 "), 1},
		"key":     {flip("00-key"), 1},
		"offset":  {flipAt(9), 2},
		"halved":  {halved, 600},
		"garbled": {garbled, 998},
		"deleted": {nil, 998},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, want := bundledFolder(t)
			path := only(t, b.dir+"/state/large/*")
			if harm.change == nil {
				b.records.blobs.open.Purge() // Windows removes no open file.
				must(t, os.Remove(path))
			} else {
				inPlace(t, path, harm.change)
			}
			if err := b.records.verify(nil); !errors.Is(err, ErrDamagedTable) || !errors.Is(<-b.failed, ErrDamaged) {
				t.Fatalf("the check ended with %v", err)
			}
			life := b.Life()
			b = b.reopen(withBundles)
			defer b.Close()
			got, err := b.scanAll()
			must(t, err)
			for key, value := range got {
				if value != want[key] {
					t.Fatalf("%s is %q", key, value)
				}
			}
			lost, losses := len(want)-len(got), b.Losses()
			if lost == 0 || lost > harm.lost || b.Life() == life || len(losses) != 1 {
				t.Fatalf("%d keys are lost; same life: %t; losses %v", lost, b.Life() == life, losses)
			}
			if l := losses[0]; l.Expected-l.Saved < int64(lost) || !strings.Contains(l.String(), filepath.Base(path)) {
				t.Fatalf("%d keys are lost, but the report is: %v", lost, l)
			}
		})
	}
}

func TestGetFailsRatherThanMissAKeyOfADamagedBundle(t *testing.T) {
	b, _ := bundledFolder(t)
	b = b.reopen(withBundles)
	defer b.Close()
	inPlace(t, only(t, b.dir+"/state/large/*"), func(data []byte) []byte {
		data[bytes.Index(data, []byte("first of 700 "))-storedHead-1] ^= 1
		return data
	})
	if v, err := b.Get("k700-key", Whole); !errors.Is(err, ErrDamagedTable) {
		t.Fatalf("the get gave %q, %v", v.Data, err)
	}
}

func TestRepairOfBadgerKeepsAllBundledRecords(t *testing.T) {
	b, want := bundledFolder(t)
	life := b.Life()
	must(t, errors.Join(b.Close(), os.Remove(b.dir+"/state/MANIFEST")))
	b = openBench(t, b.dir, withBundles)
	defer b.Close()
	b.expectAll(want)
	if b.Life() != life || len(b.asides()) != 1 {
		t.Fatalf("same life: %t; set aside: %v", b.Life() == life, b.asides())
	}
}

// crashWith opens a copy of the folder as a crash would leave it, with its memtable changed.
func (b *bench) crashWith(o Options, change func([]byte) []byte) contentsMap {
	dir := b.t.TempDir()
	must(b.t, os.CopyFS(dir, os.DirFS(b.dir)))
	edit(b.t, only(b.t, dir+"/state/*.mem"), change)
	damaged := openBench(b.t, dir, o)
	defer damaged.Close()
	got, err := damaged.scanAll()
	must(b.t, err)
	return got
}

func TestLostEndOfACommitKeepsTheOldRecordsThatItBundled(t *testing.T) {
	b, want := openBench(t, t.TempDir(), withoutBundles), contentsMap{}
	b.fill(want, "k", 1000, "first")
	b = b.reopen(withBundles)
	defer b.Close()
	var batch Batch
	for i := 0; i < 1000; i += 5 {
		batch.Set(fmt.Sprintf("k%d-key", i), []byte("second"))
	}
	b.commit(&batch)
	got := b.crashWith(withBundles, func(data []byte) []byte {
		clear(data[bytes.Index(data, []byte(listingPrefix+firstUserKey)):])
		return data
	})
	if len(got) != len(want) {
		t.Fatalf("%d of %d keys are left", len(got), len(want))
	}
}

func TestDamagedListingCostsOnlyItsBundleThoughAWiderOneReturns(t *testing.T) {
	b := openBench(t, t.TempDir(), withBundles)
	defer b.Close()
	const keys, size = 1000, 100
	for _, step := range []int{20, 1} {
		var batch Batch
		for i := 0; i < keys; i += step {
			batch.Set(fmt.Sprintf("k%04d", i), make([]byte, size))
		}
		b.commit(&batch)
		defer b.View().Close() // So no sweep comes between.
	}
	got := b.crashWith(withBundles, func(data []byte) []byte {
		data[bytes.LastIndex(data, []byte(listingPrefix+firstUserKey))] ^= 1
		return data
	})
	if lost := keys - len(got); lost == 0 || lost > bundleSize/size {
		t.Fatalf("%d keys are lost", lost)
	}
}

func TestBundlesGoWithTheirLastKeyAmongLargeValues(t *testing.T) {
	t.Parallel()
	b := openBench(t, t.TempDir(), withBundles)
	defer b.Close()
	const keys = 200
	var batch Batch
	for i := range keys {
		batch.Set(fmt.Sprintf("k%04d", i), make([]byte, []int{200, 4 * SmallSize}[i%2]))
	}
	b.commit(&batch)
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(keys) {
		b.set(fmt.Sprintf("k%04d", i), nil)
	}
	if bundled, loose := b.countRecords(); bundled+loose > 0 {
		t.Fatalf("%d records are bundled and %d loose", bundled, loose)
	}
}

// cramped refuses bundles past an offset, which grows with each refusal.
type cramped struct {
	system
	room, step int64
}

type crampedFile struct {
	file
	disk *cramped
}

func (d *cramped) OpenFile(path string, flag int) (file, error) {
	f, err := d.system.OpenFile(path, flag)
	if err == nil && filepath.Base(filepath.Dir(path)) == largeDir {
		return crampedFile{f, d}, nil
	}
	return f, err
}

func (f crampedFile) WriteAt(data []byte, offset int64) (int, error) {
	if offset+int64(len(data)) > f.disk.room {
		f.disk.room += f.disk.step
		return 0, shortages[0]
	}
	return f.file.WriteAt(data, offset)
}

func TestCommitThatWaitsForRoomTakesItOnlyOnce(t *testing.T) {
	t.Parallel()
	disk, want := &cramped{room: 300 << 10, step: 300 << 10}, contentsMap{}
	b, err := tryBench(t, t.TempDir(), withBundles, disk, false)
	must(t, err)
	b.fill(want, "k", 1000, "first")
	b.fill(want, "kk", 6000, "first")
	if size, live := b.largeBytes(), b.records.latest.bundled; disk.room == disk.step || size > live+2*bundleSize {
		t.Fatalf("bundles of %d bytes take %d, of %d", live, size, disk.room)
	}
	b = b.reopen(withBundles)
	defer b.Close()
	b.expectAll(want)
}

func TestFullDiskWritesNoBundlesWhileAnOlderViewHoldsTheirRoom(t *testing.T) {
	t.Parallel()
	b, want := openBench(t, t.TempDir(), withBundles), contentsMap{}
	const keys = 20_000
	b.fill(want, "k", keys, strings.Repeat("v", 200))
	b = b.reopen(Options{Reserve: 1 << 62, bundleAbove: 1})
	defer b.Close()
	defer b.View().Close()
	before := b.largeBytes()
	var batch Batch
	for i := range keys {
		if i%4 > 0 {
			batch.Set(fmt.Sprintf("k%d-key", i), nil)
		}
	}
	b.commit(&batch)
	must(t, b.records.dropHidden(nil))
	if after := b.largeBytes(); after > before {
		t.Fatalf("the files grew from %d bytes to %d", before, after)
	}
}

func TestFullDiskGetsBackTheRoomOfScatteredRemoves(t *testing.T) {
	t.Parallel()
	b, want := openBench(t, t.TempDir(), withBundles), contentsMap{}
	const keys = 50_000
	b.fill(want, "k", keys, strings.Repeat("v", 200))
	b = b.reopen(Options{Reserve: 1 << 62, bundleAbove: 1})
	defer b.Close()
	before := b.largeBytes()
	var batch Batch
	for i := 0; i < keys; i += 10 {
		key := fmt.Sprintf("k%d-key", i)
		batch.Set(key, nil)
		delete(want, key)
	}
	b.commit(&batch)
	eventually(t, "most of their room is free", func() bool { return b.largeBytes() < before*94/100 })
	b.expectAll(want)
}

func FuzzBundle(f *testing.F) {
	var records []record
	for _, key := range []string{"key-a", "key-b", "key-c"} {
		records = append(records, record{key: []byte(key), stored: appendStored(nil, []byte(key), plainValue, []byte("v")), weight: 1})
	}
	f.Add(appendBundle(nil, records, len(records)), uint16(len(records)), []byte("key-b"))
	f.Fuzz(func(t *testing.T, data []byte, count uint16, key []byte) {
		d := bundleData{data, int(count % (maxBundled + 1))}
		found := d.find(key)
		listed := slices.ContainsFunc(d.appendRecords(nil, new(arena)), func(r record) bool {
			return bytes.Equal(r.key, key) && bytes.Equal(r.stored, found)
		})
		if found != nil && !listed {
			t.Fatal("a get finds a record that a scan does not")
		}
	})
}
