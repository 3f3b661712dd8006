package simring_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

func TestReplaceEachPeerInTurn(t *testing.T) {
	r := ringOf(t, 3, arc.Config{ReplaceAfter: time.Second})
	fill(t, r, r.Peers[0], 10_000, "")
	for range 3 {
		r.Peers[0].Destroy()
		must(t, r.Grow(1))
	}
	verify(t, r, r.Peers[0], 10_000, "")
}

func TestStoppingThreeOfFiveLeavesTwoServing(t *testing.T) {
	r := ringOf(t, 5, arc.Config{})
	fill(t, r, r.Peers[0], 200, "old")
	for _, p := range r.Peers[:3] {
		stop(t, r, p)
	}
	verify(t, r, r.Peers[3], 200, "old")
	fill(t, r, r.Peers[4], 200, "new")
}

func TestRingOfTwoGoesOnWhenOneIsStopped(t *testing.T) {
	r := ringOf(t, 2, arc.Config{})
	stop(t, r, r.Peers[0])
	fill(t, r, r.Peers[1], 100, "")
	r.Peers[0].Start()
	must(t, r.Converge(time.Minute))
}

func TestStopAllAtOnceAndStartAnyMajority(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	for i, absent := range r.Peers {
		fill(t, r, absent, 100, fmt.Sprint(i))
		stop(t, r, r.Peers...)
		r.Peers[(i+1)%3].Start()
		r.Peers[(i+2)%3].Start()
		verify(t, r, r.Peers[(i+1)%3], 100, fmt.Sprint(i))
		absent.Start()
		must(t, r.Settle(time.Minute))
	}
}

func TestLeaveDownToOnePeerWhichCannot(t *testing.T) {
	r := ringOf(t, 4, arc.Config{})
	fill(t, r, r.Peers[0], 200, "")
	for n := 4; n > 0; n-- {
		var err error
		ended := false
		r.Peers[0].Leave(func(e error) { err, ended = e, true })
		if !r.RunUntil(func() bool { return ended }, 10*time.Second) || (err != nil) != (n == 1) {
			t.Fatalf("leaving a ring of %d: ended %t, %v\n%v", n, ended, err, r)
		}
		r.Run(10 * time.Millisecond)
		must(t, r.Converge(10*time.Second))
		verify(t, r, r.Peers[0], 200, "")
	}
}

func TestRebootMovesNoDataButLongAbsenceDoes(t *testing.T) {
	r := ringOf(t, 5, arc.Config{})
	moves := 0
	r.Trace = func(_ *sim.Node, _ guid.ID, m proc.Message) {
		if _, ok := m.(*wire.SnapshotPage); ok {
			moves++
		}
	}
	r.Peers[2].Kill()
	r.Run(25 * time.Second)
	r.Peers[2].Start()
	if must(t, r.Settle(5*time.Second)); moves > 0 {
		t.Fatalf("a reboot moved %d pages", moves)
	}
	r.Peers[2].Kill()
	must(t, r.Converge(35*time.Second))
}

func TestEvictedPeerIsReplacedAtOnce(t *testing.T) {
	r := ringOf(t, 4, arc.Config{})
	for range 2 {
		evicted := r.Peers[0]
		evicted.Destroy()
		for _, p := range r.Peers {
			p.Node.Do(func() { p.Core.Arcs.Evict(evicted.ID) })
		}
		must(t, r.Converge(5*time.Second))
	}
}
