package overlay

import (
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
)

const (
	// probeTries is how many pings a peer has to miss: within two heartbeats, unless it is far away.
	probeTries = 3
	// maxProbes bounds the peers being probed or greeted at once.
	maxProbes = 2 * wire.MaxPeerList
)

// probe is a question to which a peer must give an answer, or count as dead.
type probe struct {
	greeting bool // only a Greeting answers it
	told     bool // the application knows of the suspicion
	sent     int
	limit    int
	pause    time.Duration // between tries, if longer than usual
	redials  int
	// overdue says that this peer has found it silent, and seconded that another has.
	overdue, seconded bool
	// announced and spares come from another peer's report of this death.
	announced bool
	spares    []guid.ID
	timer     proc.Timer
}

// Heard takes any message from a peer as a sign of its life. It does not spare
// this peer's own heartbeats, for the traffic may flow one way only.
func (o *Overlay) Heard(peer guid.ID) {
	p := o.probes[peer]
	if p != nil {
		o.endSilence(p)
	}
	m := o.member(peer)
	if m == nil {
		if l := o.findLost(peer); l != nil && o.phase == ready && o.since(l.tried) >= o.cfg.Heartbeat {
			o.retry(l)
		}
		return
	}
	m.heard = o.net.Now()
	if p != nil && !p.greeting {
		o.endProbe(peer)
		o.progress()
	}
}

// Suspect probes a member of the leaf set at once.
func (o *Overlay) Suspect(peer guid.ID) {
	if p := o.check(peer); p != nil {
		o.tell(peer, p)
	}
}

// LinkClosed implements proc.LinkWatcher. The probe dials again, so a peer that
// was killed is known to be dead as soon as that dial is refused.
func (o *Overlay) LinkClosed(peer guid.ID) {
	// An earlier ping may have gone down with the link.
	if p := o.probes[peer]; p != nil && p.redials < probeTries {
		p.redials++
		o.ask(peer, p)
	}
	o.Suspect(peer)
}

// DialFailed implements proc.LinkWatcher.
func (o *Overlay) DialFailed(peer guid.ID) {
	if o.phase != idle && !o.shuns(peer) {
		o.bury(peer)
	}
}

// check probes a member, and raises no suspicion unless the answer is slow.
func (o *Overlay) check(peer guid.ID) *probe {
	if o.member(peer) == nil {
		return nil
	}
	if o.far(peer) && !o.outside() {
		// Its own neighbours watch it, and their news usually ends this probe.
		return o.startProbe(peer, &probe{limit: 2, pause: o.cfg.Heartbeat * 3 / 2})
	}
	return o.startProbe(peer, &probe{limit: probeTries})
}

// confirm gives a member that another peer found dead one chance to answer.
func (o *Overlay) confirm(peer guid.ID, spares []guid.ID) {
	if p := o.startProbe(peer, &probe{limit: 1}); p != nil {
		p.announced, p.spares = true, spares
		o.tell(peer, p)
	}
}

// greet asks a peer for a place in its leaf set.
func (o *Overlay) greet(peer guid.ID) {
	if p := o.probes[peer]; p != nil && !p.greeting {
		p.greeting = true
		o.ask(peer, p)
	}
	o.startProbe(peer, &probe{limit: probeTries, greeting: true})
}

func (o *Overlay) startProbe(peer guid.ID, p *probe) *probe {
	if running := o.probes[peer]; running != nil || len(o.probes) >= maxProbes {
		return running
	}
	if o.probes == nil {
		o.probes = map[guid.ID]*probe{}
	}
	o.probes[peer] = p
	o.try(peer, p)
	o.expectAnswer(peer, p)
	return p
}

func (o *Overlay) ask(peer guid.ID, p *probe) {
	if p.greeting {
		o.sendGreet(peer)
	} else {
		o.ping(peer)
	}
}

func (o *Overlay) ping(peer guid.ID) {
	o.net.Send(peer, &wire.Ping{Sent: o.net.Now(), Guest: o.outside()})
}

func (o *Overlay) try(peer guid.ID, p *probe) {
	wait := max(o.cfg.Heartbeat*3/4, p.pause)
	p.sent++
	if p.sent >= p.limit {
		wait = max(o.cfg.Heartbeat/2, p.pause, o.timeout(peer))
	}
	// TCP doubles its wait each time that it sends a lost packet again, and so do we.
	wait = max(wait, min(o.stall(peer)<<min(p.sent-1, probeTries-1), maxRTT))
	o.ask(peer, p)
	due := o.net.Now() + wait
	p.timer = o.net.After(wait, func() {
		switch {
		case o.since(due) > o.cfg.Heartbeat/2 && p.limit < 4*probeTries:
			p.limit++ // This peer was the slow one: the answer may be in its queue.
		case p.sent >= p.limit:
			o.bury(peer)
			return
		default:
			o.tell(peer, p)
		}
		o.try(peer, p)
	})
}

func (o *Overlay) tell(peer guid.ID, p *probe) {
	if !p.told && o.member(peer) != nil {
		p.told = true
		o.emit(Suspected, peer)
	}
}

// endProbe lifts the suspicion on a peer.
func (o *Overlay) endProbe(peer guid.ID) {
	if p := o.dropProbe(peer); p != nil && p.told {
		o.emit(Alive, peer)
	}
}

func (o *Overlay) dropProbe(peer guid.ID) *probe {
	p := o.probes[peer]
	if p != nil {
		p.timer.Stop()
		if delete(o.probes, peer); len(o.probes) == 0 {
			o.hoped, o.probes = nil, nil // A map keeps the size that it had during the join.
		}
	}
	return p
}

// bury acts on this peer's own finding that another is dead.
func (o *Overlay) bury(peer guid.ID) {
	p, wasMember := o.probes[peer], o.member(peer) != nil
	if p == nil {
		p = &probe{}
		if !wasMember {
			o.remove(peer, Dead)
			o.release()
			return
		}
	}
	o.tell(peer, p)
	before, after := o.beside(peer)
	l := o.lose(peer, wasMember && (before || o.outside() || o.whole()))
	l.announced = p.announced || !before && !after || o.outside()
	announce := before && !l.announced
	o.remove(peer, Dead)
	if p.spares != nil {
		o.refill(p.spares)
	}
	// The dead peer's successor tells the others. Its predecessor stands in,
	// from tick, if no such news comes.
	if announce {
		o.announceLost(peer)
	} else if after && p.announced {
		o.second(peer)
	}
	o.progress()
}

// beside reports whether only suspects stand between a member and this peer,
// with the member before it or after it on the ring.
func (o *Overlay) beside(peer guid.ID) (before, after bool) {
	members := o.leafs.Members()
	reach := func(i, step int) bool {
		for ; i >= 0 && i < len(members); i += step {
			if members[i] == peer {
				return true
			}
			if o.probes[members[i]] == nil {
				break
			}
		}
		return false
	}
	return reach(len(members)-1, -1), reach(0, 1)
}

func (o *Overlay) onPing(from guid.ID, m *wire.Ping) {
	pong := &wire.Pong{Echo: m.Sent}
	if _, held := o.table.RTT(from); !held && !m.Guest {
		pong.Bar = o.table.Bar(from)
	}
	o.net.Send(from, pong)
	if !m.Guest {
		o.notice(from)
	}
}
