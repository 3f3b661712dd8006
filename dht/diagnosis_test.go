package dht

import (
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

func TestDoctorNamesThePeerAndTheNextStep(t *testing.T) {
	now, sick := time.Now(), guid.ID{Lo: 1}
	examine := func(harm func(*examination, *ring.Health)) []ring.Finding {
		e := &examination{asked: now, took: 5 * time.Second}
		for i := range 3 {
			clock := now.Add(time.Duration(i) * 2 * time.Second) // A slow answer is no wrong clock.
			e.peers = append(e.peers, ring.Health{ID: guid.ID{Lo: uint64(i + 1)}, Release: "v1", Clock: clock, Room: lowRoom, FileLimit: lowFileLimit})
		}
		harm(e, &e.peers[0])
		return e.checkup().Findings
	}
	if findings := examine(func(*examination, *ring.Health) {}); len(findings) > 0 {
		t.Fatalf("a healthy ring: %v", findings)
	}
	for _, c := range []struct {
		harm        func(*examination, *ring.Health)
		peer        guid.ID
		check, step string
	}{
		{func(_ *examination, h *ring.Health) { h.Clock = now.Add(time.Minute) }, sick, "clock", "time sync"},
		{func(e *examination, h *ring.Health) { h.Clock = time.Unix(0, 0); e.asked = h.Clock }, sick, "clock", "1970-01-01"},
		{func(_ *examination, h *ring.Health) { h.Room = 0 }, sick, "disk", "full"},
		{func(_ *examination, h *ring.Health) { h.Room = 5 << 20 }, sick, "disk", "5.0 MiB"},
		{func(_ *examination, h *ring.Health) { h.FileLimit = 1024 }, sick, "files", "ulimit"},
		{func(_ *examination, h *ring.Health) { h.FilesShort, h.Room = true, 0 }, sick, "files", "near its limit"},
		{func(_ *examination, h *ring.Health) { h.Release = "v2" }, guid.ID{}, "version", "v1, v2"},
		{func(e *examination, h *ring.Health) {
			e.absent, h.Incompatible = []Absent{{}}, map[guid.ID]string{{}: "x: upgrade it"}
		}, sick, "version", "upgrade it"},
		{func(_ *examination, h *ring.Health) { h.Reach.Problem = "forward its port" }, sick, "reachability", "forward its port"},
		{func(e *examination, _ *ring.Health) { e.absent = []Absent{{ID: sick}} }, sick, "reachability", "peer meet"},
		{func(e *examination, _ *ring.Health) {
			e.peers[1].Reach.Relays, e.peers[2].Reach.Relays = []guid.ID{sick}, []guid.ID{sick}
		}, guid.ID{}, "reachability", "only relay of 2 of the 3"},
	} {
		findings := examine(c.harm)
		if len(findings) != 1 || findings[0].Peer != c.peer || findings[0].Check != c.check || !strings.Contains(findings[0].Text, c.step) {
			t.Errorf("want %s, with %q: %v", c.check, c.step, findings)
		}
	}
}
