package overlay

import (
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/routing"
)

// A joiner fills its table from the last row up. For each row it asks the
// nearest peer that has the same row, and measures the peers in it. That finds
// a nearer peer, whose row is better still. So it needs no nearby contact to
// start from. Each peer that is measured may take the joiner in return.

const (
	asksPerRow = 2
	// refreshPings bounds the peers that a routine refresh measures.
	refreshPings = 8
)

// survey is a pass over the table's rows.
type survey struct {
	row, asks int
	silent    int // guides that did not answer
	routine   bool
	guide     guid.ID   // who was asked last
	answered  bool      // whether the guide has
	pinged    []guid.ID // for this row
	awaited   int
	timer     proc.Timer
}

func (o *Overlay) startSurvey() {
	if o.survey != nil || o.leafs.Len() < o.cfg.LeafSet/2 {
		return
	}
	// Rows below this one lie inside the leaf set's span.
	first, last := o.leafs.Span()
	o.survey = &survey{row: min(max(o.self.SharedPrefix(first), o.self.SharedPrefix(last)), guid.Digits-1)}
	o.surveyStep()
}

// refreshRow swaps notes with a random peer of the table, which slowly replaces
// dead and distant entries that no lookup happens to use.
func (o *Overlay) refreshRow() {
	entries := slices.Collect(o.table.All())
	if o.survey != nil || len(entries) == 0 || o.whole() {
		return
	}
	guide := entries[o.net.Rand().IntN(len(entries))].Peer
	o.survey = &survey{row: o.net.Rand().IntN(o.self.SharedPrefix(guide) + 1), routine: true}
	o.askRow(guide)
}

func (o *Overlay) surveyStep() {
	s := o.survey
	for !s.routine && s.row >= 0 {
		guide := routing.Entry{RTT: routing.Unmeasured}
		for e := range o.table.Entries(s.row, guid.Digits) {
			if e.RTT <= guide.RTT && (s.asks == 0 || e.Peer != s.guide) {
				guide = e
			}
		}
		if s.asks < asksPerRow && !guide.Peer.IsZero() {
			o.askRow(guide.Peer)
			return
		}
		s.row, s.asks, s.pinged = s.row-1, 0, s.pinged[:0]
	}
	o.survey = nil
}

func (o *Overlay) askRow(guide guid.ID) {
	s := o.survey
	s.guide, s.answered, s.awaited = guide, false, 0
	s.timer = o.net.After(o.timeout(guide), func() {
		o.dropHint(guide)
		o.check(guide)
		if s.silent++; s.silent > guid.Base {
			s.row = -1 // This peer is cut off, and will survey again when it is back.
		}
		o.surveyStep()
	})
	o.net.Send(guide, &wire.RowAsk{Row: uint8(s.row)})
}

func (o *Overlay) onRowAsk(from guid.ID, m *wire.RowAsk) {
	row := &wire.Row{Peers: make([]guid.ID, 0, guid.Base*o.cfg.PerSlot)}
	for e := range o.table.Entries(int(m.Row), int(m.Row)+1) {
		row.Peers = append(row.Peers, e.Peer)
	}
	o.net.Send(from, row)
}

func (o *Overlay) onRow(from guid.ID, m *wire.Row) {
	s := o.survey
	if s == nil || from != s.guide || s.answered {
		return
	}
	s.timer.Stop()
	s.answered = true
	s.asks++
	start := o.net.Rand().IntN(len(m.Peers) + 1)
	for i := range m.Peers {
		peer := m.Peers[(start+i)%len(m.Peers)]
		if o.rtt(peer) != routing.Unmeasured || o.shuns(peer) || slices.Contains(s.pinged, peer) {
			continue
		}
		if s.routine && s.awaited >= refreshPings && len(o.table.SlotFor(peer)) > 0 {
			continue
		}
		// The first ask is mostly to find a nearer guide, for which one peer a slot will do.
		if at := (start + i) % len(m.Peers); !s.routine && s.asks < asksPerRow && at > 0 && m.Peers[at-1].SharedPrefix(peer) > s.row {
			continue
		}
		s.pinged = append(s.pinged, peer)
		s.awaited++
		o.ping(peer)
	}
	if s.awaited == 0 {
		o.surveyStep()
	} else {
		s.timer = o.net.After(2*o.cfg.Heartbeat, o.surveyStep)
	}
}

func (o *Overlay) onPong(from guid.ID, m *wire.Pong) {
	o.sample(from, m.Echo)
	o.sweep.answered(from)
	if rtt := o.since(m.Echo); rtt < m.Bar && o.phase == ready && !o.outside() {
		o.net.Send(from, &wire.Meet{RTT: rtt})
	}
	if s := o.survey; s != nil && s.awaited > 0 && slices.Contains(s.pinged, from) {
		if s.awaited--; s.awaited == 0 {
			s.timer.Stop()
			o.surveyStep()
		}
	}
}

// dropHint takes a peer out of the table and the memory. That needs no proof:
// an answer that was only late puts the peer back.
func (o *Overlay) dropHint(peer guid.ID) {
	o.table.Remove(peer)
	o.memory.Remove(peer)
}
