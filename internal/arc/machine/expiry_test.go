package machine_test

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

func puts(n int, ttl time.Duration) (commands []wire.Command) {
	for i := range n {
		op := wire.Op{Op: kv.Op{Kind: kv.Put, Key: fmt.Sprint("key", i), TTL: ttl}}
		commands = append(commands, wire.Command{Position: op.Position(), Op: op})
	}
	return commands
}

func TestManyKeysExpireInShortEntries(t *testing.T) {
	s := newScript(io.Discard)
	s.apply(wire.Batch{Commands: puts(3000, time.Second)})
	s.do("wait 1s")
	for _, half := range s.machine.Split() {
		s.machine = half
		for pages := 0; half.SweepDue(s.now); pages++ {
			commands := run(half.Sweep(s.now))
			if len(commands) > 256 || pages > 10 {
				t.Fatalf("page %d has %d commands", pages, len(commands))
			}
			s.apply(wire.Batch{Commands: commands})
		}
	}
	if n := s.store.tree.Len(); n != 0 {
		t.Fatalf("%d records and entries of the index are left", n)
	}
}

func TestSweepDropsIndexEntriesThatHaveLostTheirRecords(t *testing.T) {
	s := newScript(io.Discard)
	s.apply(wire.Batch{Commands: puts(20, time.Second)})
	for i, key := range s.store.tree.Keys() {
		if key[0] == 'd' && i%2 == 0 {
			s.store.Delete(key)
			s.store.Delete("n" + key[1:5] + userKey(key))
		}
	}
	s.do("wait 1s")
	for range 3 {
		s.do("sweep")
	}
	if n := s.store.tree.Len(); n != 0 || s.machine.SweepDue(s.now) {
		t.Fatalf("%d keys of the store are left, or the sweep goes on", n)
	}
}

func TestRemainsOfAHalfLeaveTheOtherWhole(t *testing.T) {
	s := newScript(io.Discard)
	s.apply(wire.Batch{Commands: puts(100, time.Hour)})
	halves := s.machine.Split()
	kept := run(halves[1].Measure())
	remains := machine.Remains{Region: halves[0].Region()}
	for keys := []string{""}; len(keys) > 0; {
		keys = sure(remains.NextKeys(s.store.View(), 7))
		for _, key := range keys {
			s.store.Delete(key)
		}
	}
	if got := run(halves[1].Measure()); got != kept || s.store.tree.Len() != 3*int(kept.Records) {
		t.Fatalf("%+v and %d keys of the store are left of %+v", got, s.store.tree.Len(), kept)
	}
}
