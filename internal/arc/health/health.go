// Package health is what the store believes about other peers: who is down, who has
// room, and what their clocks read. It steers placement and retries, and never decides
// what is true of a key.
//
// It is quicker than the overlay's detector, and costs nothing while nobody waits: a
// peer is probed only when there is a reason.
package health

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
)

// vitalsKeep is how long a peer's vitals are good for making it a member.
const vitalsKeep = time.Second

// Ring is what a Monitor needs of the overlay.
type Ring interface {
	LeafSet() []guid.ID
	RTT(peer guid.ID) time.Duration
}

// Owner is the peer that a Monitor works for.
type Owner interface {
	Vitals() wire.Vitals
	// PeerChanged says that a peer has gone down, or is back.
	PeerChanged(id guid.ID, down bool)
	// VitalsChanged says that some peer's vitals are new or fresh.
	VitalsChanged()
}

// Monitor holds one peer's beliefs.
type Monitor struct {
	env    proc.Env
	ring   Ring
	ticker *timing.Ticker
	owner  Owner

	byID map[guid.ID]*peer
	// list has the peers in an order that does not depend on chance.
	list []*peer
	// stampBase is drawn by chance, so that no run takes another's stamps for its own.
	stampBase uint64
}

type peer struct {
	id              guid.ID
	usedAt, heardAt time.Duration
	everHeard       bool

	probing bool
	// These two are on the ticker's time.
	probeBegan, probedAt time.Duration

	down    bool
	downAt  time.Duration
	evicted bool

	vitals   wire.Vitals
	vitalsAt time.Duration
	clock    clock
}

// New returns a monitor that knows no peer.
func New(env proc.Env, ring Ring, ticker *timing.Ticker, owner Owner) *Monitor {
	return &Monitor{env: env, ring: ring, ticker: ticker, owner: owner, byID: map[guid.ID]*peer{}, stampBase: env.Rand().Uint64()}
}

func (m *Monitor) get(id guid.ID) *peer {
	p := m.byID[id]
	if p == nil {
		p = &peer{id: id, usedAt: m.env.Now()}
		m.byID[id] = p
		m.list = append(m.list, p)
	}
	return p
}

// Track keeps a peer in mind for a while.
func (m *Monitor) Track(id guid.ID) { m.get(id).usedAt = m.env.Now() }

// Tracks reports whether a peer is in mind.
func (m *Monitor) Tracks(id guid.ID) bool { return m.byID[id] != nil }

// Down reports that a peer has been found down, and has not spoken since.
func (m *Monitor) Down(id guid.ID) bool {
	p := m.byID[id]
	return p != nil && p.down
}

// DownFor reports that a peer has been down for at least that long.
func (m *Monitor) DownFor(id guid.ID, d time.Duration) bool {
	return m.Down(id) && m.env.Now()-m.byID[id].downAt >= d
}

// Up reports that a member's peer is not Down.
func (m *Monitor) Up(member wire.Member) bool { return !m.Down(member.Peer) }

// Missing returns the voters of an arc that are Down.
func (m *Monitor) Missing(d *wire.Descriptor) []guid.ID {
	return slices.DeleteFunc(d.Peers(), func(id guid.ID) bool { return !m.Down(id) })
}

// HeardWithin reports that a peer has spoken in the last d.
func (m *Monitor) HeardWithin(id guid.ID, d time.Duration) bool {
	p := m.byID[id]
	return p != nil && p.everHeard && m.env.Now()-p.heardAt < d
}

// Vitals returns the last vitals of any peer, this one too. They are zero if unknown.
func (m *Monitor) Vitals(id guid.ID) wire.Vitals {
	if id == m.env.Self() {
		return m.owner.Vitals()
	}
	p := m.byID[id]
	if p == nil {
		return wire.Vitals{}
	}
	v := p.vitals
	v.Leaving = v.Leaving || p.evicted
	return v
}

// VitalsFresh reports that a member has given its vitals just now.
func (m *Monitor) VitalsFresh(id guid.ID) bool {
	p := m.byID[id]
	return p != nil && p.vitals.Life != 0 && m.env.Now()-p.vitalsAt <= vitalsKeep
}

// Outdated reports that some peer near this one supports a higher level.
func (m *Monitor) Outdated() bool {
	own := m.owner.Vitals().Level
	return slices.ContainsFunc(m.list, func(p *peer) bool { return p.vitals.Level > own })
}

// Heard notes a message from a peer.
func (m *Monitor) Heard(id guid.ID) {
	p := m.byID[id]
	if p == nil || p.evicted {
		return
	}
	p.heardAt, p.everHeard, p.probing = m.env.Now(), true, false
	if p.down {
		p.down = false
		m.owner.PeerChanged(id, false)
	}
}

// MarkDown takes a peer for down, until it speaks again.
func (m *Monitor) MarkDown(id guid.ID) {
	p := m.byID[id]
	if p == nil {
		return
	}
	p.probing = false
	if !p.down {
		p.down, p.downAt = true, m.env.Now()
		m.owner.PeerChanged(id, true)
	}
}

// Evict takes a peer for down and leaving, for good.
func (m *Monitor) Evict(id guid.ID) {
	p := m.get(id)
	p.evicted = true
	if p.down {
		m.owner.PeerChanged(id, true)
	}
	m.MarkDown(id)
}
