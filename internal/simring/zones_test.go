package simring_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
)

// zonedRing has one peer for each letter, in the zone of that name. A dash is no zone.
func zonedRing(t *testing.T, zones string, leafSet int) *simring.Ring {
	config := core.Config{}
	config.Overlay.LeafSet = leafSet
	r := simring.New(1, config)
	r.NewZone = func() string { return strings.Trim(zones[len(r.Peers):][:1], "-") }
	must(t, r.Grow(len(zones)))
	r.NewZone = nil
	return r
}

func inZone(r *simring.Ring, zone string) []*simring.Peer {
	return slices.DeleteFunc(slices.Clone(r.Peers), func(p *simring.Peer) bool { return p.Zone != zone })
}

func TestLosingAnyOfThreeZonesStopsNoKey(t *testing.T) {
	for _, c := range []struct {
		zones   string
		leafSet int
	}{{"aaaaaabc", 32}, {"aaaab-", 32}, {strings.Repeat("abc", 8), 16}} {
		r := zonedRing(t, c.zones, c.leafSet)
		for _, zone := range []string{"a", "b"} {
			if m := r.Margin(); len(m.Stops) > 0 || m.Peers != 1 {
				t.Fatalf("%s: the margin is %+v", c.zones, m)
			}
			fill(t, r, r.Peers[0], 200, zone)
			for _, p := range inZone(r, zone) {
				p.Crash()
			}
			verify(t, r, r.Up()[0], 200, zone)
			if m := r.Margin(); m.Peers != 0 {
				t.Fatalf("%s: without zone %s the margin is %+v", c.zones, zone, m)
			}
			for _, p := range inZone(r, zone) {
				p.Start()
			}
			must(t, r.Settle(2*time.Minute))
		}
	}
}

func TestMarginCountsTheArcsThatAZoneOutOfSightLeavesAtRisk(t *testing.T) {
	r := zonedRing(t, strings.Repeat("a", 22)+"bc", 8)
	stops := r.Margin().Stops
	for _, p := range inZone(r, "a") {
		p.Crash()
	}
	var stopped uint64
	for _, o := range r.Outages() {
		stopped += 1 << (16 - o.Arc.Bits)
	}
	if len(stops) != 1 || stops["a"] == 0 || stopped == 0 {
		t.Fatalf("the margin named %v, and %d of 65536 parts stopped", stops, stopped)
	}
}

func TestArcsStayInThreeZonesWhileTheyMove(t *testing.T) {
	r := zonedRing(t, "abc", 32)
	r.NewZone = func() string { return fmt.Sprintf("%c", 'a'+len(r.Peers)%3) }
	for range 6 {
		r.Add()
	}
	r.Peers[0].Kill()
	r.Peers[0].Start()
	zoneOf := map[any]string{}
	for _, p := range r.Peers {
		zoneOf[p.ID] = p.Zone
	}
	crowded := func(c wire.Copy) bool {
		zones := map[string]bool{}
		for _, m := range c.Descriptor.Members {
			if m.Seat == wire.Voter || m.Seat == wire.Incoming {
				zones[zoneOf[m.Peer]] = true
			}
		}
		return len(zones) < 3
	}
	if r.RunUntil(func() bool { return countCopies(crowded, r.Peers...) > 0 }, 5*time.Second) {
		t.Fatalf("an arc has left a zone\n%v", r)
	}
	must(t, r.Converge(time.Minute))
}

func TestPeerThatRestartsInAnotherZoneIsPlacedAnew(t *testing.T) {
	r := zonedRing(t, "aabbb", 32)
	for _, zone := range []string{"c", "a", ""} {
		p := r.Peers[4]
		stop(t, r, p)
		p.Zone = zone
		p.Start()
		must(t, r.Converge(2*time.Minute))
	}
}

func setReplicas(r *simring.Ring, n int, peers ...*simring.Peer) {
	r.Config.Arcs.Replicas = n
	for _, p := range peers {
		p.Node.Do(func() { p.Core.Arcs.SetReplicas(n) })
	}
}

func TestRaisingAndLoweringRKeepsEveryKey(t *testing.T) {
	r := ringOf(t, 6, arc.Config{})
	for _, n := range []int{5, 1, 3} {
		setReplicas(r, n, r.Peers...)
		fill(t, r, r.Peers[0], 200, fmt.Sprint(n))
		must(t, r.Converge(time.Minute))
		verify(t, r, r.Peers[1], 200, fmt.Sprint(n))
		if m := r.Margin(); m.Peers != (n-1)/2 || len(m.Voters) != 1 || m.Voters[n] == 0 {
			t.Fatalf("with r=%d the margin is %+v", n, m)
		}
	}
}

func TestLeaderThatMissedARaiseOfRTakesNoCopyAway(t *testing.T) {
	r := ringOf(t, 5, arc.Config{Replicas: 5})
	setReplicas(r, 3, r.Peers[0])
	r.Run(20 * time.Second)
	if m := r.Margin(); m.Peers != 2 {
		t.Fatalf("the margin is %+v", m)
	}
}

func TestLoweringRDropsADeadVoterFirst(t *testing.T) {
	r := ringOf(t, 5, arc.Config{Replicas: 5, ReplaceAfter: time.Second})
	fill(t, r, r.Peers[0], 100, "")
	r.Peers[4].Destroy()
	setReplicas(r, 3, r.Peers...)
	must(t, r.Converge(time.Minute))
	verify(t, r, r.Peers[0], 100, "")
}
