package machine_test

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// listNames reads all pages between two bounds, and commits the expiries that they ask for.
func (p *pair) listNames(t *rapid.T, names wire.Names) (found []string) {
	names.Last, names.Bytes = math.MaxUint64, 1<<10
	op := wire.Op{Op: kv.Op{Kind: wire.Scan}, Names: &names, From: p.machine.Region().Arc.First(), Values: true}
	op.Limit = uint32(rapid.IntRange(0, 3).Draw(t, "limit"))
	for more := true; more; more = names.From != "" {
		reading := run(sure(p.machine.Read(&op, op.From, p.now)).Slow())
		if reading.Result.Version != p.version {
			t.Fatalf("a page tells version %d, not %d", reading.Result.Version, p.version)
		}
		p.apply(t, reading.First)
		for _, item := range reading.Result.Items {
			want := p.records[item.Key]
			if item.Version != want.version || string(item.Value) != want.value && (item.Value != nil || item.Size < 100) {
				t.Fatalf("%s is listed as %+v, not %+v", item.Key, item, want)
			}
			found = append(found, item.Key)
		}
		names.From = reading.Result.Next
	}
	return found
}

func (p *pair) checkNames(t *rapid.T) {
	bound := rapid.SampledFrom([]string{"", "", "b", "d\x00", "g"})
	names := wire.Names{From: bound.Draw(t, "from"), Before: bound.Draw(t, "before")}
	found := p.listNames(t, names)
	want := slices.DeleteFunc(slices.Sorted(maps.Keys(p.records)), func(key string) bool { return !p.holds(key) || !names.Has(key) })
	if !slices.Equal(found, want) {
		t.Fatalf("%+v lists %q, not %q", names, found, want)
	}
	for _, key := range modelKeys {
		_, indexed := p.store.tree.Get(p.indexKey(key))
		_, exists := p.records[key]
		if p.holds(key) && indexed != exists && (indexed || p.machine.Header().Named) {
			t.Fatalf("%s exists: %t, but has an entry: %t", key, exists, indexed)
		}
	}
}

// indexKey relies on the layout in docs/architecture.md.
func (p *pair) indexKey(key string) string {
	s := p.machine.Region().Space
	return string([]byte{'n', byte(s >> 24), byte(s >> 16), byte(s >> 8), byte(s)}) + key
}

func TestListingAgreesWithAPlainModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := &pair{model: model{map[string]modelRecord{}, 1}, store: newMemory(), now: wire.Time{Earlier: 1, Later: 500}}
		p.config = machine.Config{Store: p.store, Supports: machine.Latest, Retries: 8, PageBytes: 100}
		become := func(m *machine.Machine) (*machine.Machine, *machine.Indexer) { return m, m.Indexer() }
		var indexer *machine.Indexer
		p.machine, indexer = become(machine.Found(&p.config, wire.Arc{}, 1, 0))
		t.Repeat(map[string]func(*rapid.T){
			"":      p.checkNames,
			"write": func(t *rapid.T) { p.apply(t, p.drawCommands(t)) },
			"wait":  func(*rapid.T) { p.now = wire.Time{Earlier: p.now.Earlier + 900, Later: p.now.Later + 900} },
			"snapshot": func(*rapid.T) {
				p.machine, indexer = become(sure(copyOf(p.machine, &p.config)))
			},
			"split": func(t *rapid.T) {
				if p.machine.Region().Arc.Bits == 0 {
					p.machine, indexer = become(p.machine.Split()[rapid.IntRange(0, 1).Draw(t, "half")])
				}
			},
			"lose the index": func(*rapid.T) {
				for _, key := range p.store.tree.Keys() {
					if strings.HasPrefix(key, "n") {
						p.store.Delete(key)
					}
				}
				header := p.machine.Header()
				header.Named = false
				p.machine, indexer = become(machine.New(&p.config, p.machine.Region().Arc, header))
			},
			"index": func(t *rapid.T) {
				if !p.machine.Header().Named && indexer.Step(70) != nil {
					t.Fatal("a step failed")
				}
			},
		})
	})
}
