package store

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestInspectionInPartsFindsWhatOnePassDoes(t *testing.T) { bothWays(t, compareInspections) }

func compareInspections(t *testing.T, o Options) {
	b, r := openBench(t, t.TempDir(), o), rand.New(rand.NewPCG(9, 10))
	// Each closing makes a table, and each table starts at another key.
	for round := range 6 {
		var batch Batch
		for range 2000 {
			batch.Set(fmt.Sprintf("k%05d", round*500+r.IntN(3000)), nil)
			batch.Set(fmt.Sprintf("k%05d", round*500+r.IntN(3000)), random(r, 1+r.IntN(200)))
		}
		batch.Set(fmt.Sprint("large", round), random(r, 2*inlineLimit))
		b.commit(&batch)
		b = b.reopen(o)
	}
	must(t, b.Close())
	dir := filepath.Join(b.dir, stateDir)
	want, err := inspect(system{}, dir, listed, nil)
	must(t, err)
	marks := func(in *inspection) (all marks) {
		for _, p := range in.index.pages.Values() {
			all = append(all, p.marks...)
		}
		return all
	}
	bundles := func(in *inspection) (all []bundle) {
		for _, p := range in.index.pages.Values() {
			if p.bundle != nil {
				all = append(all, *p.bundle)
			}
		}
		return all
	}
	for parts := 1; parts <= maxParts; parts++ {
		got, err := inspectInParts(system{}, dir, parts)
		must(t, err)
		if !got.proves(want.index.commit) || !slices.Equal(bundles(got), bundles(want)) || !slices.Equal(marks(got), marks(want)) || got.dead != want.dead || !maps.Equal(got.files, want.files) {
			t.Fatalf("%d parts find %+v, not %+v", parts, got.index.digest, want.index.digest)
		}
	}
	// No block may escape all parts, also if it holds only dead versions.
	tables, _ := filepath.Glob(filepath.Join(dir, "*"+tableExt))
	for range 10 {
		path := tables[r.IntN(len(tables))]
		data, err := os.ReadFile(path)
		must(t, err)
		damaged := slices.Clone(data)
		damaged[r.IntN(len(data))] ^= 1
		must(t, os.WriteFile(path, damaged, 0o600))
		got, err := inspectInParts(system{}, dir, maxParts)
		if err != nil || len(got.flaws) == 0 {
			t.Fatalf("damage to %s was not found: %v", path, err)
		}
		must(t, os.WriteFile(path, data, 0o600))
	}
}
