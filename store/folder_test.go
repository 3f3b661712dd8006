package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// bench is a folder with the test's goroutine as its event loop.
type bench struct {
	*Folder
	t      *testing.T
	events chan func()
	// failed has what the folder has told Options.Fail.
	failed chan error
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openBench(t *testing.T, dir string, o Options) *bench {
	t.Helper()
	b, err := tryBench(t, dir, o, system{}, false)
	must(t, err)
	return b
}

func tryBench(t *testing.T, dir string, o Options, fsys fileSystem, ownSyncs bool) (b *bench, err error) {
	b = &bench{t: t, events: make(chan func(), 1024), failed: make(chan error, 8)}
	o.Post = func(f func()) { b.events <- f }
	o.Fail = func(err error) { b.failed <- err }
	b.Folder, err = open(dir, o, fsys, ownSyncs)
	return b, err
}

// try runs the loop until the operation that start begins is done, or the folder fails.
func (b *bench) try(start func(done func())) error {
	finished := false
	start(func() { finished = true })
	for !finished {
		select {
		case event := <-b.events:
			event()
		case err := <-b.failed:
			return err
		}
	}
	return nil
}

func (b *bench) await(start func(done func())) {
	b.t.Helper()
	must(b.t, b.try(start))
}

func (b *bench) commit(batch *Batch) { b.await(func(done func()) { b.Commit(batch, done) }) }

func (b *bench) asides() []string {
	folders, _ := filepath.Glob(filepath.Join(b.dir, stateDir+asideSuffix+"*"))
	return folders
}

func (b *bench) append(data string) { b.appendParts(Part{Data: []byte(data)}) }

func (b *bench) appendParts(parts ...Part) { b.await(func(done func()) { b.Append(parts, done) }) }

func (b *bench) set(key string, value []byte) {
	var batch Batch
	batch.Set(key, value)
	b.commit(&batch)
}

func (b *bench) reopen(o Options) *bench {
	must(b.t, b.Close())
	return openBench(b.t, b.dir, o)
}

func (b *bench) replayed() string { return string(bytes.Join(b.Replay(), nil)) }

func only(t *testing.T, pattern string) string {
	t.Helper()
	files, _ := filepath.Glob(pattern)
	if len(files) != 1 {
		t.Fatalf("%s matches %v", pattern, files)
	}
	return files[0]
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(data), 0o600))
}

func flip(marker string) func([]byte) []byte {
	return func(data []byte) []byte {
		data[bytes.Index(data, []byte(marker))] ^= 1
		return data
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("timed out waiting until " + what)
		}
	}
}

func TestLogKeepsItsNewestSegmentThroughATrim(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{})
	life := b.Life()
	b.append("one")
	b.Rotate()
	b.append("two")
	if b = b.reopen(Options{}); b.replayed() != "onetwo" {
		t.Fatal("the log lost a segment")
	}
	b.Trim()
	b.append("three")
	b = b.reopen(Options{})
	defer b.Close()
	if got := b.replayed(); got != "twothree" || b.Life() != life {
		t.Fatalf("replayed %q in life %x, was %x", got, b.Life(), life)
	}
}

func TestTornTailIsTrimmedAndOtherLossStartsANewLife(t *testing.T) {
	cases := map[string]struct {
		harm    func(t *testing.T, dir string)
		replay  string
		newLife bool
	}{
		"torn tail": {replay: "firstsecondthird", harm: func(t *testing.T, dir string) {
			edit(t, only(t, dir+"/log/*"), func(data []byte) []byte {
				header, _ := frameHeader([]Part{{Data: []byte("fourth")}}, 0, 2, int64(len(data)))
				return append(append(data, header...), "fou"...)
			})
		}},
		"log cut": {replay: "firstsecond", newLife: true, harm: func(t *testing.T, dir string) {
			edit(t, only(t, dir+"/log/*"), func(data []byte) []byte { return data[:bytes.Index(data, []byte("third"))+2] })
		}},
		"log zeroed":  {newLife: true, harm: func(t *testing.T, dir string) { edit(t, only(t, dir+"/log/*"), zeroed) }},
		"log emptied": {newLife: true, harm: func(t *testing.T, dir string) { edit(t, only(t, dir+"/log/*"), emptied) }},
		"mid-log damage": {replay: "first", newLife: true, harm: func(t *testing.T, dir string) {
			edit(t, only(t, dir+"/log/*"), flip("second"))
		}},
		"damage before a clean stop": {replay: "firstsecond", newLife: true, harm: func(t *testing.T, dir string) {
			edit(t, only(t, dir+"/log/*"), flip("third"))
		}},
		"log deleted": {newLife: true, harm: func(t *testing.T, dir string) { must(t, os.RemoveAll(dir+"/log")) }},
		"crash in a rotation": {replay: "firstsecondthird", harm: func(t *testing.T, dir string) {
			edit(t, only(t, dir+"/log/*"), func(data []byte) []byte { return data[:len(data)-headerSize/2] })
			must(t, os.WriteFile(segmentPath(dir+"/log", 3), nil, 0o600))
		}},
		"newest segment deleted": {replay: "firstsecondthird", newLife: true, harm: func(t *testing.T, dir string) {
			b := openBench(t, dir, Options{})
			b.Rotate()
			b.append("fourth")
			must(t, errors.Join(b.Close(), os.Remove(segmentPath(dir+"/log", 3))))
		}},
		"table damaged": {replay: "firstsecondthird", newLife: true, harm: func(t *testing.T, dir string) {
			edit(t, only(t, dir+"/state/*.sst"), flip("precious"))
		}},
		"empty files from a crash": {replay: "firstsecondthird", harm: func(t *testing.T, dir string) {
			must(t, errors.Join(os.WriteFile(dir+"/state/00009.mem", nil, 0o600), os.WriteFile(dir+"/state/000009.vlog", nil, 0o600)))
		}},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			b := openBench(t, t.TempDir(), Options{})
			life := b.Life()
			b.set("key", []byte("precious"))
			for _, s := range []string{"first", "second", "third"} {
				b.append(s)
			}
			must(t, b.Close())
			c.harm(t, b.dir)
			b = openBench(t, b.dir, Options{})
			if got := b.replayed(); got != c.replay || (b.Life() != life) != c.newLife {
				t.Fatalf("replayed %q; new life: %t", got, b.Life() != life)
			}
			// The repair holds.
			life = b.Life()
			b.append("more")
			b = b.reopen(Options{})
			defer b.Close()
			if got := b.replayed(); got != c.replay+"more" || b.Life() != life {
				t.Fatalf("then replayed %q; new life: %t", got, b.Life() != life)
			}
		})
	}
}

func TestStateBehindTheLogOrRestoredStartsANewLife(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{})
	life, backup := b.Life(), filepath.Join(t.TempDir(), "state")
	must(t, b.Close())
	must(t, os.CopyFS(backup, os.DirFS(b.dir+"/state")))
	b = openBench(t, b.dir, Options{})
	b.set("key", []byte("value"))
	must(t, errors.Join(b.Close(), os.RemoveAll(b.dir+"/state"), os.Rename(backup, b.dir+"/state")))
	if b = openBench(t, b.dir, Options{}); b.Life() == life {
		t.Fatal("a state that went back in time passed")
	}
	life = b.Life()
	b = b.reopen(Options{Restored: true})
	defer b.Close()
	if b.Life() == life {
		t.Fatal("a restored folder kept its life")
	}
}

func TestStateAgreesWithAMap(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{})
	defer b.Close()
	r, state, want := rand.New(rand.NewPCG(1, 2)), NewState(b), map[string]string{}
	type snapshot struct {
		View
		want map[string]string
	}
	var views []snapshot
	for step := range 3000 {
		key := fmt.Sprintf("k%02d", r.IntN(60))
		switch n := r.IntN(100); {
		case n < 50:
			want[key] = fmt.Sprint(step, strings.Repeat("x", r.IntN(40)/39*inlineLimit))
			state.Put(key, []byte(want[key]))
		case n < 75:
			delete(want, key)
			state.Delete(key)
		case n < 78:
			state.Commit(func() {})
		case n < 81 && len(state.sealed) > 0:
			(<-b.events)()
		case n < 84:
			views = append(views, snapshot{state.View(), maps.Clone(want)})
		}
		if v, err := state.Get(key, Whole); err != nil || string(v.Data) != want[key] {
			t.Fatalf("step %d: %s is %.20q, want %.20q: %v", step, key, v.Data, want[key], err)
		}
	}
	for _, v := range views {
		var got []string
		limit := 1 + r.IntN(40)
		must(t, v.Scan("k10", "k50", Whole, func(key string, value Value) bool {
			got = append(got, key+string(value.Data))
			return len(got) < limit
		}))
		v.Close()
		var expected []string
		for _, key := range slices.Sorted(maps.Keys(v.want)) {
			if key >= "k10" && key < "k50" && len(expected) < limit {
				expected = append(expected, key+v.want[key])
			}
		}
		if !slices.Equal(got, expected) {
			t.Fatalf("a view has %d keys, want %d", len(got), len(expected))
		}
	}
}

func TestDiskCountsAsFullBelowItsReserve(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{Reserve: 1 << 62})
	if !b.Full() {
		t.Fatal("not full")
	}
	b = b.reopen(Options{Reserve: 1})
	defer b.Close()
	if b.Full() {
		t.Fatal("still full")
	}
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/format", fmt.Append(nil, Format+1, "\r\n"), 0o600))
	_, err := Open(dir, Options{})
	if files, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), "newer release") || len(files) != 1 {
		t.Fatalf("error %v, files %v", err, files)
	}
}

// asFormat2 returns a commit's record as it was before it had a digest.
func asFormat2(number uint64) entry {
	key := []byte(commitKey)
	return entry{key: key, stored: appendStored(nil, key, plainValue, binary.BigEndian.AppendUint64(nil, number))}
}

func TestFormat1OpensAfterACrashWithAFullMemtable(t *testing.T) {
	running, crashed := t.TempDir(), t.TempDir()
	e, err := openEngine(site{dir: running, fs: system{}, logger: slog.Default(), waiter: new(waiter)}, format1Memtable)
	must(t, err)
	value := make([]byte, SmallSize)
	const keys = 3500
	var entries []entry
	for i := range keys {
		key := fmt.Append(nil, i)
		entries = append(entries, entry{key: key, stored: appendStored(nil, key, plainValue, value)})
	}
	must(t, e.put(append(entries, asFormat2(1)), 1))
	must(t, errors.Join(os.CopyFS(crashed+"/state", os.DirFS(running)), e.close(), os.WriteFile(crashed+"/format", []byte("1\n"), 0o600)))
	b := openBench(t, crashed, Options{})
	defer b.Close()
	b.expect(fmt.Sprint(keys-1), value)
	if format, err := readFormat(system{}, crashed); format != Format || len(b.asides()) > 0 {
		t.Fatalf("the folder has format %d: %v; set aside: %v", format, err, b.asides())
	}
}

func TestEachMemtableOfBadgerIsNoticed(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{})
	defer b.Close()
	for i := range 3 * memtable / (100 * SmallSize) {
		var batch Batch
		for k := range 100 {
			batch.Set(fmt.Sprint(i, k), make([]byte, SmallSize))
		}
		b.commit(&batch)
	}
	if newest, err := newestMemtable(system{}, b.records.dir); newest < 3 || b.records.memtable != newest {
		t.Fatalf("noticed %d of %d: %v", b.records.memtable, newest, err)
	}
}

func FuzzSegment(f *testing.F) {
	f.Add([]byte("first"), []byte("tail"))
	seal, _ := frameHeader(nil, 0, 1, 0)
	f.Add([]byte{0}, seal)
	f.Fuzz(func(t *testing.T, payload, tail []byte) {
		frame, _ := frameHeader([]Part{{Data: payload}}, 7, 1, 0)
		frame = append(frame, payload...)
		c := parseSegment(append(frame, tail...), 1)
		if c.end < len(frame) || len(payload) > 0 && !bytes.Equal(c.payloads[0], payload) {
			t.Fatal("what follows a frame hid it")
		}
	})
}

func TestSecondOpeningIsRefused(t *testing.T) {
	dir := t.TempDir()
	b := openBench(t, dir, Options{})
	defer b.Close()
	second, err := Open(dir, Options{})
	if err == nil {
		_ = second.Close()
	}
	if aside, _ := filepath.Glob(dir + "/state.damaged-*"); err == nil || len(aside) > 0 {
		t.Fatalf("error %v, set aside %v", err, aside)
	}
}
