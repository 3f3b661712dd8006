package simring_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

func TestFullDiskRefusesOnlyPuts(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	p := r.Peers[0]
	fill(t, r, p, 50, "")
	r.Peers[1].Disk.NoRoom = true
	r.Run(2 * time.Second)
	expect(t, p, put("k", "v"), wire.DiskFull)
	verify(t, r, p, 50, "")
	expect(t, p, remove("key1"), wire.OK)
	r.Peers[1].Disk.NoRoom = false
	r.Run(2 * time.Second)
	expect(t, p, put("k", "v"), wire.OK)
}

func TestOverloadIsPushedBackAsNotDone(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	op, statuses, ended := put("k", string(make([]byte, kv.MaxInline))), map[wire.Status]int{}, 0
	for range 100 {
		r.Peers[0].Submit(op, func(result wire.Result) { statuses[result.Status]++; ended++ })
	}
	r.RunUntil(func() bool { return ended == 100 }, 11*time.Second)
	if statuses[wire.Busy] == 0 || statuses[wire.OK] == 0 || statuses[wire.Busy]+statuses[wire.OK] != 100 {
		t.Fatalf("statuses: %v", statuses)
	}
}

func TestLeadersLearnOfALeaveAndAFullDiskThoughTheNewsIsLost(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	leader, followers := replicasOf(r, "k")
	unheard := func(change func()) {
		usual := r.Fate
		r.Fate = func(_ *sim.Node, _ guid.ID, m proc.Message) sim.Fate {
			_, news := m.(*wire.Vitals)
			return sim.Fate{Lost: news}
		}
		change()
		r.Run(1100 * time.Millisecond)
		r.Fate = usual
		r.Run(1100 * time.Millisecond)
	}
	unheard(func() { followers[0].Disk.NoRoom = true })
	expect(t, leader, put("k", "v"), wire.DiskFull)
	followers[0].Disk.NoRoom = false
	r.Run(3 * time.Second)
	expect(t, leader, put("k", "v"), wire.OK)

	unheard(func() { followers[0].Leave(func(err error) { must(t, err) }) })
	if !r.Wait(func() bool { return len(r.Peers) == 2 }, time.Minute) {
		t.Fatalf("the peer never left\n%v", r)
	}
}

func TestSmallDiskShedsArcsAndThenRests(t *testing.T) {
	r := ringOf(t, 5, arc.Config{Limits: arc.Limits{ArcBytes: 64 << 10}})
	smallest := r.Peers[0]
	smallest.Disk.Capacity = 100 << 10
	value := string(make([]byte, 1000))
	for i := range 500 {
		key := fmt.Sprint("key", i)
		accepted := func() bool { return r.Peers[1].Do(put(key, value+key)).Status == wire.OK }
		if !r.Wait(accepted, 5*time.Second) {
			t.Fatalf("put %d stays refused\n%v", i, r)
		}
		r.Run(50 * time.Millisecond)
	}
	r.Run(30 * time.Second)
	pages := countPages(r)
	r.Run(2 * time.Minute)
	for _, p := range r.Peers {
		if why := p.Core.Arcs.Unsettled(); why != "" || *pages > 0 || p.Disk.Full() {
			t.Fatalf("%d pages were sent at rest, and at %s: %s\n%v", *pages, p.ID.Short(), why, r)
		}
	}
	if len(smallest.Core.Arcs.Copies()) == 0 {
		t.Fatal("the small disk is not used at all")
	}
	verify(t, r, smallest, 500, value)
}

func TestArcThatLacksACopyIsNotSettledAndNamesTheFullPeer(t *testing.T) {
	r := ringOf(t, 2, arc.Config{})
	full := r.Add()
	full.Disk.NoRoom = true
	r.Run(20 * time.Second)
	if why := r.Peers[0].Core.Arcs.Unsettled(); !strings.Contains(why, "lacks a copy") || !strings.Contains(why, full.ID.Short()) {
		t.Fatalf("the status is %q", why)
	}
	full.Disk.NoRoom = false
	must(t, r.Converge(time.Minute))
}

func TestSizesStayExactThroughSplitsMovesAndRestarts(t *testing.T) {
	r := ringOf(t, 1, arc.Config{Limits: arc.Limits{ArcBytes: 4 << 10}})
	expectSize := func(when string, keys int, tag string) {
		t.Helper()
		must(t, r.Converge(time.Minute))
		var got, want int64
		for i := range keys {
			want += int64(min(len(r.Peers), arc.DefaultReplicas) * (2*len(fmt.Sprint("key", i)) + len(tag)))
		}
		for _, p := range r.Peers {
			for _, c := range p.Core.Arcs.Copies() {
				got += c.Bytes
			}
		}
		if got != want {
			t.Fatalf("after %s the replicas hold %d bytes, not %d", when, got, want)
		}
	}
	for range 5 {
		fill(t, r, r.Peers[0], 300, "short")
	}
	expectSize("overwrites", 300, "short")
	long := string(make([]byte, 400))
	fill(t, r, r.Peers[0], 300, long)
	r.Run(10 * time.Second)
	if len(r.Peers[0].Core.Arcs.Copies()) == 16 {
		t.Fatal("no arc has split")
	}
	expectSize("splits", 300, long)
	must(t, r.Grow(4))
	expectSize("moves", 300, long)
	fill(t, r, r.Peers[0], 300, "")
	for _, p := range r.Peers {
		p.Crash()
		p.Start()
	}
	expectSize("a power cut", 300, "")
	all(t, r, r.Peers[0], 300, remove, func(string, wire.Result) bool { return true })
	expectSize("removes", 0, "")
}

func TestNewLeaderSendsTheSnapshotThatItNeedsOnceThereIsRoom(t *testing.T) {
	r := ringOf(t, 3, small)
	behind := r.Peers[0]
	stop(t, r, behind)
	fill(t, r, r.Peers[1], 2000, "")
	r.Run(2 * time.Second)
	r.Peers[1].Kill()
	r.Peers[2].Kill()
	r.Peers[2].Start()
	behind.Start()
	behind.Disk.NoRoom = true
	r.Run(10 * time.Second)
	behind.Disk.NoRoom = false
	r.Run(10 * time.Second)
	verify(t, r, behind, 2000, "")
}
