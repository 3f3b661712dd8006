package dashboard

import (
	"maps"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

// addGone adds the peers that did not answer but were there a short while ago,
// or are needed. A peer that vanished without a trace would look like health.
func (v *view) addGone(before *view, events []ring.Event, activity map[guid.ID]Activity) {
	gone := map[guid.ID]peer{}
	if before != nil {
		for _, p := range before.Peers {
			if p.Health != stopped {
				p.Health = down
			}
			gone[p.ID] = peer{ID: p.ID, Host: p.Host, Zone: p.Zone, Health: p.Health, seen: p.seen}
		}
	}
	note := func(id guid.ID, h health, at time.Time) {
		if p := gone[id]; !at.Before(p.seen) {
			gone[id] = peer{ID: id, Host: p.Host, Zone: p.Zone, Health: h, seen: at}
		}
	}
	for _, e := range events {
		switch e.Kind {
		case ring.EventSuspected, ring.EventDead:
			note(e.Peer, down, e.Time)
		case ring.EventDeparted, ring.EventEvicted:
			note(e.Peer, stopped, e.Time)
		}
	}
	for _, a := range activity {
		for id, ago := range a.Departed {
			note(id, stopped, time.Now().Add(-ago))
		}
	}
	for _, absent := range v.Start {
		note(absent.ID, down, v.Time)
	}
	maps.DeleteFunc(gone, func(id guid.ID, p peer) bool { return v.find(id) != nil || v.Time.Sub(p.seen) > rememberFor })
	v.Peers = slices.AppendSeq(v.Peers, maps.Values(gone))
	slices.SortFunc(v.Peers, func(a, b peer) int { return a.ID.Compare(b.ID) })
}
