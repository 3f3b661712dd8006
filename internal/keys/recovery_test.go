package keys

import (
	"bytes"
	"io"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// lose takes the records that match out of the ring, as a recovery does, and
// returns what a lost peer would still have of each table.
func (m *model) lose(match func(wire.Table, string) bool) func(wire.Table) Records {
	var lost [wire.Tables][]wire.Item
	for table := range wire.Tables {
		for _, key := range slices.Sorted(maps.Keys(m.tables[table])) {
			if match(table, key) {
				lost[table] = append(lost[table], *m.tables[table][key])
				delete(m.tables[table], key)
			}
		}
	}
	m.version += 1 << wire.GenerationShift
	return func(table wire.Table) Records {
		return func(yield func(wire.Item, error) bool) {
			for _, item := range lost[table] {
				if !yield(item, nil) {
					return
				}
			}
		}
	}
}

func (m *model) thirdChunkOf(key string) func(wire.Table, string) bool {
	third := chunkOp(kv.Get, uploadOf(string(m.tables[wire.Users][key].Value)), 2).Key
	return func(_ wire.Table, key string) bool { return key == third }
}

func allButChunks(table wire.Table, _ string) bool { return table != wire.Chunks }

func (m *model) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func TestDamagedValueIsNamedSkippedAndHealed(t *testing.T) {
	m := newModel(t)
	m.run(func(task Task) {
		for key, size := range map[string]int{"small": 10, "hit": 200, "spared": 300} {
			m.put(task, key, noise(size))
		}
		lost := m.lose(m.thirdChunkOf("hit"))
		var named []string
		for e, err := range task.Damaged() {
			m.must(err)
			named = append(named, e.Key)
		}
		if !slices.Equal(named, []string{"hit"}) {
			t.Errorf("damaged: %q", named)
		}
		var file bytes.Buffer
		_, err := task.ExportWith(&file, kv.ExportOptions{KeyByKey: true})
		wantError(t, err, kv.ErrUnavailable, `values: "hit";`)
		_, err = Verify(&file)
		wantError(t, err, kv.ErrInvalid, "")

		file.Reset()
		totals, err := task.ExportWith(&file, kv.ExportOptions{KeyByKey: true, SkipDamaged: true})
		m.must(err)
		saved, err := Verify(&file)
		if totals != (kv.Totals{Keys: 2, Bytes: 310, Skipped: 1}) || saved.Keys != 2 {
			t.Errorf("exported %+v, and the file has %+v: %v", totals, saved, err)
		}

		_, err = task.RestoreChunks(lost(wire.Chunks))
		m.must(err)
		m.expect(task, "hit", noise(200))
	})
}

func TestSweepSparesWhatALostPeerCouldComplete(t *testing.T) {
	m := newModel(t)
	m.run(func(task Task) {
		m.put(task, "k", noise(500))
		lost := m.lose(allButChunks)
		// An upload that begins after the recovery and loses its record has ended.
		id, err := task.openUpload("later")
		m.must(err)
		m.apply(chunkOp(kv.Put, id, 0))
		delete(m.tables[wire.Uploads], id)
		m.must(task.Sweep(0, math.MaxUint64))
		if got := len(m.tables[wire.Chunks]); got != chunksOf(500) {
			t.Fatalf("%d chunks are left, want %d", got, chunksOf(500))
		}

		var file bytes.Buffer
		totals, _, err := task.SetAside(&file, lost(wire.Users))
		m.must(err)
		m.must(readFile(&file, func(_ record, value io.Reader) error {
			if got, _ := io.ReadAll(value); !bytes.Equal(got, noise(500)) {
				t.Error("the value has other bytes")
			}
			return nil
		}))
		freed, err := task.Stranded(true)
		if totals.Keys != 1 || freed < 500 || err != nil {
			t.Errorf("set aside %+v, then freed %d bytes: %v", totals, freed, err)
		}
	})
	m.expectChunks(0)
}

func TestDiscardSparesAValueThatLostOnlyItsRecord(t *testing.T) {
	m := newModel(t)
	m.run(func(task Task) {
		m.put(task, "k", noise(500))
		m.lose(func(table wire.Table, _ string) bool { return table == wire.Uploads })
		_, err := task.Stranded(true)
		m.must(err)
		m.expect(task, "k", noise(500))
	})
}

func TestLeasedKeysAreNotSetAside(t *testing.T) {
	newModel(t).run(func(task Task) {
		totals, _, err := task.SetAside(new(bytes.Buffer), func(yield func(wire.Item, error) bool) {
			_ = yield(wire.Item{Key: "leased", Leased: true}, nil) && yield(wire.Item{Key: "plain"}, nil)
		})
		if err != nil || totals.Keys != 1 {
			t.Fatalf("%+v, %v", totals, err)
		}
	})
}
