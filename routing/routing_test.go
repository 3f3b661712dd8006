package routing

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
)

func TestEntriesLieInTheirSlotsQuickestFirst(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	self := guid.Random(r)
	table, peers := NewTable(self, 3), []guid.ID{self, {}, {Hi: self.Hi, Lo: self.Lo ^ 1}}
	for range 500 {
		peers = append(peers, guid.Random(r))
	}
	for range 5000 {
		peer := peers[r.IntN(len(peers))]
		if r.IntN(4) > 0 {
			table.Offer(peer, time.Duration(r.IntN(1000)))
		} else if table.Remove(peer); find(table.SlotFor(peer), peer) >= 0 {
			t.Fatal("a removed peer is still there")
		}
	}
	seen := map[guid.ID]bool{self: true}
	for row := range table.Rows() {
		for column := range guid.Base {
			slot := table.Slot(row, column)
			for i, e := range slot {
				if seen[e.Peer] || self.SharedPrefix(e.Peer) != row || e.Peer.Digit(row) != column || i > 0 && e.RTT < slot[i-1].RTT {
					t.Fatalf("row %d, column %d: %v", row, column, slot)
				}
				seen[e.Peer] = true
			}
		}
	}
	if n := len(slices.Collect(table.All())); n < 45 || n != len(seen)-1 {
		t.Fatalf("All yields %d of %d entries", n, len(seen)-1)
	}
}

func TestSlotPrefersEntriesThatDifferInTheirNextDigit(t *testing.T) {
	table := NewTable(guid.ID{Lo: 1}, 2)
	a0, a1, b, c := guid.ID{Hi: 0x7a0 << 52}, guid.ID{Hi: 0x7a1 << 52}, guid.ID{Hi: 0x7b << 56}, guid.ID{Hi: 0x7c << 56}
	for _, e := range []Entry{{a0, 10}, {b, 30}, {a1, 20}, {c, Unmeasured}, {b, Unmeasured}} {
		table.Offer(e.Peer, e.RTT)
	}
	if got := table.Slot(0, 7); !slices.Equal(got, []Entry{{a0, 10}, {b, 30}}) || table.Bar(c) != 30 {
		t.Fatalf("the slot is %v", got)
	}
}

func TestFullMemoryKeepsQuickPeersAndLoneOnes(t *testing.T) {
	add := func(m *Memory, at uint64, rtt time.Duration) guid.ID {
		peer := guid.ID{Hi: at}
		m.Add(Acquaintance{Entry: Entry{peer, rtt}, Span: Stretch{at - 100, at + 100}})
		return peer
	}
	m := NewMemory(5)
	lone := add(m, 5000, 30*time.Millisecond)
	add(m, 1000, 10*time.Millisecond)
	add(m, 1060, 10*time.Millisecond)
	quick := add(m, 1030, time.Millisecond)
	for at := range uint64(50) {
		add(m, 1100-2*at-1, 20*time.Millisecond)
	}
	if m.Len() != 5 || m.Find(lone) == nil || m.Find(quick) == nil {
		t.Fatalf("kept %v", m.peers)
	}
	if m.Remove(quick); m.Find(quick) != nil || len(slices.Collect(m.Around(lone, 16))) != 4 {
		t.Fatalf("kept %v", m.peers)
	}
	none := NewMemory(-1)
	if add(none, 1, 1); none.Len() != 0 {
		t.Fatal("a memory for nobody kept a peer")
	}
}
