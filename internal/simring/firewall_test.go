package simring_test

import (
	"testing"
	"time"

	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/wire"
)

func TestRingBehindFirewallsOutlivesOneOfTwoRelays(t *testing.T) {
	r := ringOf(t, 2, arc.Config{})
	for range 3 {
		r.Add().Firewall()
	}
	must(t, r.Settle(time.Minute))
	for _, p := range r.Peers {
		fill(t, r, p, 100, "old")
	}
	r.Peers[0].Kill()
	before := r.Relayed()
	for _, p := range r.Up() {
		fill(t, r, p, 100, "new")
	}
	must(t, r.Converge(time.Minute))
	if r.Relayed() == before {
		t.Fatal("nothing went through the other relay")
	}
}

func TestPeersBehindFirewallsLoseEachOtherWithTheirOnlyRelay(t *testing.T) {
	r := ringOf(t, 1, arc.Config{})
	relay := r.Peers[0]
	for range 2 {
		r.Add().Firewall()
	}
	must(t, r.Settle(time.Minute))
	expect(t, r.Peers[1], put("k", "v"), wire.OK)
	relay.Crash()
	expect(t, r.Peers[1], get("k"), wire.Unavailable)
	relay.Start()
	must(t, r.Settle(time.Minute))
	expectValue(t, r.Peers[1], "k", "v")
}
