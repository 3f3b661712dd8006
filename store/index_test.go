package store

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestPagesAgreeWithAMapAsTheyGrowAndEmpty(t *testing.T) { bothWays(t, growAndEmptyPages) }

func growAndEmptyPages(t *testing.T, o Options) {
	b, want := openBench(t, t.TempDir(), o), contentsMap{}
	r := rand.New(rand.NewPCG(5, 6))
	name := func(i int) string { return fmt.Sprintf("k%05d", i) }
	const keys = 6000
	for round := range 60 {
		view, old := b.View(), maps.Clone(want)
		var batch Batch
		first, step, remove := r.IntN(keys), 1+r.IntN(3), r.IntN(3) == 0
		for i := first; i < min(first+2000, keys); i += step {
			want[name(i)] = fmt.Sprint(round)
			batch.Set(name(i), []byte(want[name(i)]))
			if remove {
				delete(want, name(i))
				batch.Set(name(i), nil)
			}
		}
		b.commit(&batch)
		from, to := name(r.IntN(keys)), name(r.IntN(keys))
		var got []string
		must(t, view.Scan(from, to, Whole, func(key string, v Value) bool {
			if string(v.Data) != old[key] {
				t.Fatalf("a view has %s as %q", key, v.Data)
			}
			got = append(got, key)
			return true
		}))
		view.Close()
		maps.DeleteFunc(old, func(key, _ string) bool { return key < from || key >= to })
		if !slices.Equal(got, slices.Sorted(maps.Keys(old))) {
			t.Fatalf("round %d: a view has %d keys, want %d", round, len(got), len(old))
		}
		for range 200 {
			key := name(r.IntN(keys))
			b.expect(key, []byte(want[key]))
		}
		b.expectAll(want)
		if round%25 == 24 {
			b = b.reopen(o)
		}
	}
	defer b.Close()
	for _, p := range b.records.latest.pages.Values() {
		if len(p.marks) > maxPage {
			t.Fatalf("a page has %d marks", len(p.marks))
		}
	}
	if len(b.asides()) > 0 {
		t.Fatal("the state did not add up")
	}
}

func TestKeysWithTheSameMarkAreToldApart(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{})
	defer b.Close()
	twin := ""
	for i := 0; twin == ""; i++ {
		if key := fmt.Sprint("key", i); keyMark([]byte(key)) == keyMark([]byte("key")) {
			twin = key
		}
	}
	b.set("key", []byte("one"))
	b.expect(twin, nil)
	b.set(twin, nil)
	b.set(twin, []byte("two"))
	b.set("key", nil)
	b.expect("key", nil)
	b.expectAll(contentsMap{twin: "two"})
}

func TestBatchOfAnySizeIsAtomic(t *testing.T) { bothWays(t, crashInALargeBatch) }

func crashInALargeBatch(t *testing.T, o Options) {
	b, want := openBench(t, t.TempDir(), o), contentsMap{}
	b.fill(want, "a", 100, "old")
	before, logged := maps.Clone(want), filesIn(t, b.dir+"/log")
	var batch Batch
	set := func(key, value string) {
		want[key] = value
		batch.Set(key, []byte(value))
	}
	for i := range 300 {
		set(fmt.Sprint("long", i, strings.Repeat("k", 4<<10)), "v")
	}
	for i := range 10_000 {
		set(fmt.Sprintf("a%d-key", i), "new")
	}
	batch.Set("a1-key", nil)
	delete(want, "a1-key")
	b.commit(&batch)
	b.expectAll(want)

	// A crash comes before the last of its transactions.
	crashed := t.TempDir()
	must(t, os.CopyFS(crashed, os.DirFS(b.dir)))
	edit(t, only(t, crashed+"/state/*.mem"), func(data []byte) []byte { return data[:memtableEnd(data)-1] })
	for name, data := range logged {
		must(t, os.WriteFile(crashed+"/log"+name, []byte(data), 0o600))
	}
	b = b.reopen(o)
	defer b.Close()
	b.expectAll(want)
	c := openBench(t, crashed, o)
	c.expectAll(before)
	c.fill(before, "b", 10, "later")
	c = c.reopen(o)
	defer c.Close()
	c.expectAll(before)
	if c.Life() != b.Life() || len(c.asides()) > 0 {
		t.Fatal("the unfinished commit passed for damage")
	}
}
