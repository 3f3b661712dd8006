package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dgraph-io/badger/v4/table"
)

type contentsMap = map[string]string

// fill commits n keys, whose values name the round.
func (b *bench) fill(want contentsMap, prefix string, n int, round string) {
	var batch Batch
	for i := range n {
		key := fmt.Sprintf("%s%d-key", prefix, i)
		want[key] = fmt.Sprintf("%s of %d %s", round, i, strings.Repeat(".", 60))
		batch.Set(key, []byte(want[key]))
	}
	b.commit(&batch)
}

func (b *bench) scanAll() (contentsMap, error) {
	got, view := contentsMap{}, b.View()
	defer view.Close()
	return got, view.Scan("\x01", "\xff", Whole, func(key string, v Value) bool {
		got[key] = string(v.Data)
		return true
	})
}

func (b *bench) expectAll(want contentsMap) {
	b.t.Helper()
	got, err := b.scanAll()
	if err != nil || !maps.Equal(got, want) {
		b.t.Fatalf("the state has %d keys, want %d, or their values differ: %v", len(got), len(want), err)
	}
}

// inPlace changes bytes of a file that may be mapped.
func inPlace(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	data = change(data)
	must(t, errors.Join(writeAt(system{}, path, data, 0), os.Truncate(path, int64(len(data)))))
}

func zeroed(data []byte) []byte  { return make([]byte, len(data)) }
func emptied([]byte) []byte      { return nil }
func halved(data []byte) []byte  { return data[:len(data)/2] }
func garbled(data []byte) []byte { return random(rand.New(rand.NewPCG(1, 1)), len(data)) }

// flipAt flips a bit so many bytes from the start, or from the end if that is negative.
func flipAt(offset int) func([]byte) []byte {
	return func(data []byte) []byte {
		data[(offset+len(data))%len(data)] ^= 0x10
		return data
	}
}

// twoTables leaves an older table, and a newer one that overwrites it.
func twoTables(t *testing.T) (b *bench, want contentsMap, newer string) {
	b, want = openBench(t, t.TempDir(), Options{}), contentsMap{}
	for _, round := range []string{"old", "new"} {
		b.fill(want, "k", 1000, round)
		b = b.reopen(Options{})
	}
	return b, want, table.NewFilename(2, b.records.dir)
}

func TestRunningStoreTellsTheTruthOrFails(t *testing.T) {
	flipBefore := func(n int) func([]byte) []byte {
		return func(data []byte) []byte {
			data[bytes.Index(data, []byte("new of 500 "))-n] ^= 1
			return data
		}
	}
	harms := map[string]func([]byte) []byte{
		"flipped value":      flipBefore(0),
		"flipped to deleted": flipBefore(storedHead + 3),
		"flipped version":    flipBefore(storedHead + 3 + 4),
		"flipped key":        flipBefore(storedHead + 3 + 8 + 1),
		"zeroed block": func(data []byte) []byte {
			clear(data[2*blockSize : 4*blockSize])
			return data
		},
		"emptied": emptied,
	}
	reads := map[string]func(b *bench, want contentsMap) error{
		"get": func(b *bench, want contentsMap) error {
			for key, value := range want {
				v, err := b.Get(key, Whole)
				if err != nil {
					return err
				}
				if string(v.Data) != value {
					b.t.Fatalf("%s is %q", key, v.Data)
				}
			}
			return nil
		},
		"scan": func(b *bench, want contentsMap) error {
			got, err := b.scanAll()
			for _, key := range slices.Sorted(maps.Keys(want))[:len(got)] {
				if got[key] != want[key] {
					b.t.Fatalf("%s is %q", key, got[key])
				}
			}
			return err
		},
	}
	for harmName, harm := range harms {
		for readName, read := range reads {
			t.Run(harmName+"/"+readName, func(t *testing.T) {
				t.Parallel()
				b, want, newer := twoTables(t)
				inPlace(t, newer, harm)
				if err := read(b, want); !errors.Is(err, ErrDamaged) {
					t.Fatalf("the reads ended with %v", err)
				}
				if _, err := b.Get("absent", Head); !errors.Is(err, ErrDamagedTable) || !errors.Is(<-b.failed, ErrDamaged) {
					t.Fatalf("a later read ended with %v", err)
				}
				life := b.Life()
				b = b.reopen(Options{})
				defer b.Close()
				if got, err := b.scanAll(); err != nil || (b.Life() == life) != maps.Equal(got, want) {
					t.Fatalf("then it has %d keys; same life: %t; error %v", len(got), b.Life() == life, err)
				}
			})
		}
	}
}

func TestCompactionThatCannotCreateATableLosesNothing(t *testing.T) {
	t.Parallel()
	b, want := openBench(t, t.TempDir(), Options{}), contentsMap{}
	b.fill(want, "a", 1000, "first")
	must(t, b.records.flush(b.records.committed(), true, nil))
	must(t, b.records.db.Flatten(1))
	b.fill(want, "a", 500, "second")
	b.set("a999-key", nil)
	delete(want, "a999-key")
	b = b.reopen(Options{})
	// Files with the names of the next tables make their creation fail.
	var newest uint64
	for _, info := range b.records.db.Tables() {
		newest = max(newest, info.ID)
	}
	blocker := table.NewFilename(newest+1, b.records.dir)
	must(t, os.WriteFile(blocker, nil, 0o600))
	must(t, b.records.db.Flatten(1))
	if _, err := b.Get("a1-key", Whole); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "a compaction wrote only") {
		t.Fatalf("a read ended with %v", err)
	}
	life := b.Life()
	b = b.reopen(Options{})
	defer b.Close()
	b.expectAll(want)
	if b.Life() != life || len(b.Losses()) > 0 {
		t.Fatalf("same life: %t; losses %v", b.Life() == life, b.Losses())
	}
}

func filesIn(t *testing.T, dir string) contentsMap {
	files := contentsMap{}
	must(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && d.Name() != lossFile {
			var data []byte
			data, err = os.ReadFile(path)
			files[path[len(dir):]] = string(data)
		}
		return err
	}))
	return files
}

// crashedFolder has two tables and a memtable with 1,000 keys each, and a large value.
func crashedFolder(t *testing.T) (dir string, life uint64, want contentsMap) {
	b, want := openBench(t, t.TempDir(), Options{}), contentsMap{}
	for _, prefix := range []string{"a", "b"} {
		b.fill(want, prefix, 1000, "first")
		b = b.reopen(Options{})
	}
	b.fill(want, "c", 1000, "first")
	want["large"] = strings.Repeat("large", inlineLimit)
	b.set("large", []byte(want["large"]))
	dir = t.TempDir()
	must(t, errors.Join(os.CopyFS(dir, os.DirFS(b.dir)), b.Close()))
	// Their ends are zeros, which would only make the test slow.
	must(t, errors.Join(os.Truncate(only(t, dir+"/state/*.mem"), 256<<10), os.Truncate(only(t, dir+"/log/*"), blockSize)))
	return dir, b.Life(), want
}

func TestEveryKindOfDamageAtAStartKeepsWhatIsReadable(t *testing.T) {
	type harm struct {
		file, name string
		change     func([]byte) []byte // nil deletes the file
		// lost is the most keys that it may cost.
		lost int
	}
	harms := []harm{
		{"000002.sst", "deleted", nil, 1000}, {"000002.sst", "emptied", emptied, 1000},
		{"000002.sst", "zeroed", zeroed, 1000}, {"000002.sst", "garbled", garbled, 1000},
		{"000002.sst", "halved", halved, 550}, {"000002.sst", "value", flip("first of 500 "), 1},
		{"000002.sst", "index", flipAt(-100), 0}, {"000002.sst", "last byte", flipAt(-1), 0},
		{"000002.sst", "trailer", flipAt(-4), 0},
		{"*.mem", "deleted", nil, 1001}, {"*.mem", "emptied", emptied, 1001}, {"*.mem", "zeroed", zeroed, 1001},
		{"*.mem", "garbled", garbled, 1001}, {"*.mem", "header", flipAt(1), 0},
		{"*.mem", "value", flip("first of 500 "), 1}, {"*.mem", "last commit", flip("largelarge"), 1},
	}
	for _, file := range []string{"MANIFEST", "KEYREGISTRY", "DISCARD", "*.vlog"} {
		harms = append(harms, harm{file, "deleted", nil, 0}, harm{file, "emptied", emptied, 0},
			harm{file, "header", flipAt(1), 0}, harm{file, "halved", halved, 0}, harm{file, "garbled", garbled, 0})
	}
	original, life, want := crashedFolder(t)
	for _, h := range harms {
		t.Run(h.file+"/"+h.name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(original)))
			if path := only(t, filepath.Join(dir, stateDir, h.file)); h.change == nil {
				must(t, os.Remove(path))
			} else {
				edit(t, path, h.change)
			}
			before := filesIn(t, filepath.Join(dir, stateDir))
			b := openBench(t, dir, Options{}).reopen(Options{})
			defer b.Close()
			got, err := b.scanAll()
			must(t, err)
			for key, value := range got {
				if value != want[key] {
					t.Fatalf("%s is %.50q", key, value)
				}
			}
			lost, losses := len(want)-len(got), b.Losses()
			if lost > h.lost || (b.Life() != life) != (lost > 0) || len(losses) != min(lost, 1) {
				t.Fatalf("%d keys are lost; same life: %t; losses %v", lost, b.Life() == life, losses)
			}
			if lost > 0 && losses[0].Folder != only(t, dir+"/state.damaged-*") {
				t.Fatalf("the report is %v", losses[0])
			}
			for _, aside := range b.asides() {
				if !maps.Equal(filesIn(t, aside), before) {
					t.Fatal("what was set aside has changed")
				}
			}
		})
	}
}

func TestLossSaysWhatCouldNotBeRead(t *testing.T) {
	dir, _, want := crashedFolder(t)
	edit(t, dir+"/state/000001.sst", flip("first of 7 "))
	b := openBench(t, dir, Options{})
	defer b.Close()
	records := len(want) + 1 // with the Life
	text := b.Losses()[0].String()
	if !strings.Contains(text, "000001.sst: 1 of its blocks") || !strings.Contains(text, fmt.Sprintf("%d of its %d records", records-1, records)) {
		t.Fatal(text)
	}
	must(t, os.RemoveAll(b.Losses()[0].Folder))
	if len(b.Losses()) > 0 {
		t.Fatal("the report outlasts its folder")
	}
	b.expect("large", []byte(want["large"]))
}

func FuzzBadgerFiles(f *testing.F) {
	dir := f.TempDir()
	e, err := openEngine(site{dir: dir, fs: system{}, waiter: new(waiter)}, memtable)
	if err == nil {
		err = e.put([]entry{{key: []byte("gone")}, commitEntry(&index{commit: 1})}, 1)
	}
	mem, unread := os.ReadFile(dir + "/00001.mem")
	if err := errors.Join(err, unread, e.close()); err != nil {
		f.Fatal(err)
	}
	sst, _ := os.ReadFile(dir + "/000001.sst")
	f.Add(mem[:memtableEnd(mem)])
	f.Add(sst)
	f.Fuzz(func(t *testing.T, data []byte) {
		memtableEntries(data, true)
		var parser blockParser
		parser.parse(data)
		for _, b := range append(indexedBlocks(bytes.NewReader(data), len(data)), guessedBlocks(data)...) {
			if entries, whole := parser.parse(data[b.offset:][:b.size]); !whole && !slices.IsSortedFunc(entries, entry.compare) {
				t.Fatal("a damaged block's entries are out of order")
			}
		}
	})
}
