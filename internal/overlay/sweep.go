package overlay

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// A dead entry of the table is found by the lookup that times out on it, which
// costs a calm ring nothing. But where peers keep dying, most entries would be
// dead before their first use. The leaf set is a sample of the ring, so deaths
// in it set the pace at which the table is swept.

// Periods, in heartbeats.
const (
	burstLasts = 10  // deaths this close together are one accident
	sweepEvery = 4   // at most
	churnLasts = 120 // accidents this close together are in a row
)

// churnAccidents in a row are churn. Two may be one failure and its aftermath.
const churnAccidents = 3

// sweep is the state of the table's sweeps.
type sweep struct {
	accidents  int // in a row
	accidentAt time.Duration
	silent     []guid.ID
}

// churning reports whether deaths in the leaf set keep coming.
func (o *Overlay) churning() bool {
	return o.sweep.accidents >= churnAccidents && o.since(o.sweep.accidentAt) <= churnLasts*o.cfg.Heartbeat
}

func (o *Overlay) warnOfChurn(joiner guid.ID) {
	if o.hurries() {
		o.net.Send(joiner, &wire.Churn{Since: o.since(o.sweep.accidentAt)})
	}
}

func (o *Overlay) onChurn(m *wire.Churn) {
	if o.phase != ready && m.Since >= 0 {
		o.sweep.accidents, o.sweep.accidentAt = churnAccidents, o.net.Now()-m.Since
	}
}

// mourn follows each death in the leaf set.
func (o *Overlay) mourn() {
	s := &o.sweep
	since := o.since(s.accidentAt) / o.cfg.Heartbeat
	least := time.Duration(burstLasts)
	if s.accidents >= churnAccidents {
		least = sweepEvery
	}
	if s.accidents > 0 && since < least {
		return
	}
	if since > churnLasts {
		s.accidents = 0
	}
	s.accidentAt, s.accidents = o.net.Now(), s.accidents+1
	if s.accidents < churnAccidents || o.phase != ready || len(s.silent) > 0 {
		return
	}
	var wait time.Duration
	for e := range o.table.All() {
		if !o.leafs.Has(e.Peer) {
			s.silent, wait = append(s.silent, e.Peer), max(wait, o.timeout(e.Peer))
			o.ping(e.Peer)
		}
	}
	o.net.After(wait, func() {
		for _, peer := range s.silent {
			o.dropHint(peer)
		}
		if len(s.silent) > 0 {
			o.refreshRow()
		}
		s.silent = nil
	})
}

func (s *sweep) answered(peer guid.ID) {
	s.silent = slices.DeleteFunc(s.silent, func(p guid.ID) bool { return p == peer })
}
