package simring_test

import (
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

func TestRecoveryGivesNoVersionASecondValue(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	expect(t, r.Peers[0], put("k", "old"), wire.OK)
	deposed, others := replicasOf(r, "k")
	r.Isolate(deposed)
	expect(t, deposed, put("k", "never committed"), wire.Unknown)
	lost := expect(t, others[0], put("k", "lost"), wire.OK).Version
	others[0].Destroy()
	others[1].Destroy()
	revive(t, r, deposed)
	if got := expect(t, deposed, get("k"), wire.OK); got.Version == lost {
		t.Fatalf("version %d was that of another value, and now is that of %q", lost, got.Value)
	}
}

func TestSlowAnswersEndNoKeyEarly(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	expect(t, r.Peers[0], put("k", "old"), wire.OK)
	leader, _ := replicasOf(r, "k")
	usual := r.Fate
	r.Fate = func(_ *sim.Node, to guid.ID, _ proc.Message) (fate sim.Fate) {
		if to == leader.ID {
			fate.Late = 300 * time.Millisecond
		}
		return fate
	}
	for range 20 {
		expect(t, leader, get("k"), wire.OK)
	}
	op := put("k", "v")
	op.TTL = 2 * time.Second
	due := r.Now() + op.TTL
	expect(t, leader, op, wire.OK)
	r.Fate = usual
	for r.Now() < due-50*time.Millisecond {
		if leader.Do(get("k")).Status != wire.OK {
			t.Fatalf("the key ended %v early, though every clock is right", due-r.Now())
		}
	}
}
