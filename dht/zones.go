package dht

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

func notInZoneName(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsNumber(r) && !strings.ContainsRune("._/-", r)
}

// cleanZone keeps "Rack-1" and "rack-1 " from counting as two zones that fail apart.
func cleanZone(zone string) string { return strings.ToLower(strings.TrimSpace(zone)) }

func checkZone(zone string) error {
	if clean := cleanZone(zone); len(clean) > wire.MaxZone || strings.ContainsFunc(clean, notInZoneName) {
		return fmt.Errorf("%w: %q cannot name a zone; use letters, digits and . _ / -, up to %d bytes", kv.ErrInvalid, zone, wire.MaxZone)
	}
	return nil
}

// toleranceOf says what the ring can lose, given the members that answered.
func toleranceOf(peers []Status, copies map[guid.ID][]wire.Copy) ring.Tolerance {
	zones, sizes := map[guid.ID]string{}, map[string]int{}
	for _, s := range peers {
		if s.Zone != "" {
			zones[s.ID] = s.Zone
			sizes[s.Zone]++
		}
	}
	margin := arc.MarginOf(copies, zones)
	t := ring.Tolerance{Peers: margin.Peers, Arcs: margin.Arcs}
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		t.Zones = append(t.Zones, ring.Zone{Name: name, Peers: sizes[name], Stops: margin.Stops[name]})
	}
	t.Summary = [...]string{"nothing", "any one peer", "any two peers", "any three peers", "any four peers"}[t.Peers]
	// A peer without a zone is one of its own, so some peer must be spare too.
	switch anyZone := len(sizes) > 0 && len(margin.Stops) == 0; {
	case anyZone && t.Peers == 1:
		t.Summary = "any one zone"
	case anyZone && t.Peers > 1:
		t.Summary = "any one zone, or " + t.Summary
	}
	return t
}
