package simring

import (
	"cmp"
	"slices"
	"time"

	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/testnet/sim"
)

// surveyEvery is the time between two of the operator's looks at the ring.
const surveyEvery = 500 * time.Millisecond

// disaster is a loss that takes `peer recover` to mend. A trial has one at most.
type disaster struct {
	// The ring was whole, the victims were lost, and the recovery began and ended.
	whole, lost, began, ended time.Duration
	victims                   []*Peer
	// atRisk are the arcs in which the victims were a majority while the ring was whole. In all
	// others, a survivor has every write that was acknowledged by then.
	atRisk  []wire.Arc
	revived []wire.Arc
	// plan is what the last survey found, and reviving the nodes that are at work on it.
	plan     []arc.Outage
	reviving []*sim.Node
	// inPair says that the ring had only two members.
	inPair, over bool
}

// covers returns a test for the arcs that hold a key.
func covers(key string) func(wire.Arc) bool {
	position := wire.Position(wire.Users, key)
	return func(a wire.Arc) bool { return a.Contains(position) }
}

// loseMajority destroys most or all voters of one of a peer's arcs.
func (t *Trial) loseMajority(p *Peer, happened func()) bool {
	if t.disaster != nil || !t.mayLose(p, 1) {
		return false
	}
	d := pick(t.Rand(), p.Core.Arcs.Copies()...).Descriptor
	voters := d.Peers()
	t.Rand().Shuffle(len(voters), func(i, j int) { voters[i], voters[j] = voters[j], voters[i] })
	var victims []*Peer
	for _, id := range voters[:pick(t.Rand(), (len(voters)+1)/2, (len(voters)+1)/2, len(voters))] {
		victims = append(victims, t.byID[id])
	}
	// Somebody must be left to run `peer recover` on.
	survives := func(p *Peer) bool { return !slices.Contains(victims, p) && p.Core.Arcs.Ready() }
	if !slices.ContainsFunc(t.runningMembers(), survives) {
		return false
	}
	t.beginDisaster(victims...)
	t.strike(happened)
	return true
}

// stopAndLoseInPair stops one peer of two cleanly, and then destroys the other.
func (t *Trial) stopAndLoseInPair(p *Peer, happened func()) bool {
	others := t.where(func(other *Peer) bool { return other != p && !other.Guest })
	if t.disaster != nil || len(others) != 1 || p.stopping == p.Node || !p.Core.Arcs.Ready() || !t.mayLose(p, 2) {
		return false
	}
	t.beginDisaster(others[0])
	p.Stop()
	node := p.Node
	var await func()
	await = func() {
		switch {
		case p.Node != node || !t.Running():
			t.disaster = nil // it was started again too soon
		case p.Up():
			t.After(surveyEvery, await)
		default:
			t.strike(happened)
			t.restartLater(p)
		}
	}
	t.After(t.while(), await)
	return true
}

func (t *Trial) beginDisaster(victims ...*Peer) {
	t.disaster = &disaster{whole: t.Now(), victims: victims}
	lost := func(m wire.Member) bool { return slices.Contains(victims, t.byID[m.Peer]) }
	for _, p := range t.Peers {
		for _, c := range p.Core.Arcs.Copies() {
			if c.Descriptor.Members.Majority(lost) {
				t.disaster.atRisk = append(t.disaster.atRisk, c.Descriptor.Arc)
			}
		}
	}
}

func (t *Trial) strike(happened func()) {
	t.disaster.lost, t.disaster.inPair = t.Now(), len(t.members()) == 2
	for _, p := range t.disaster.victims {
		p.Destroy()
	}
	happened()
	t.After(t.while(), func() {
		for range t.disaster.victims {
			t.Add()
		}
	})
	t.After(t.while(), t.survey)
}

// survey is the operator, who follows docs/operations.md: all peers that are left must
// answer, and an arc is revived only if it is still out when the plan is confirmed.
func (t *Trial) survey() {
	d := t.disaster
	if d.over {
		return
	}
	t.After(surveyEvery, t.survey)
	plan := d.plan
	d.plan = nil
	d.reviving = slices.DeleteFunc(d.reviving, (*sim.Node).Crashed)
	members := t.members()
	silent := func(p *Peer) bool { return !p.Up() || p.Node.Frozen() || p.stopping == p.Node || p.Disk.slow() }
	ready := slices.IndexFunc(members, func(p *Peer) bool { return p.Core.Overlay.Ready() })
	if len(t.cuts) > 0 || len(d.reviving) > 0 || ready < 0 || slices.ContainsFunc(members, silent) {
		return
	}
	d.plan = t.Outages()
	for _, o := range d.plan {
		if slices.ContainsFunc(plan, func(planned arc.Outage) bool { return planned.Arc == o.Arc }) {
			t.revive(o, members[ready])
		}
	}
	if len(d.plan) > 0 {
		return
	}
	if d.ended == 0 {
		d.ended = t.Now()
	}
	if t.intact(1) {
		d.over = true
		t.bringBack(d.victims[0])
	}
}

func (t *Trial) revive(o arc.Outage, operator *Peer) {
	d := t.disaster
	if t.onRevival != nil {
		t.onRevival(o.Arc)
	}
	if t.TamperRecovery != nil {
		t.TamperRecovery(&o)
	}
	holder := operator
	if !o.Holder.IsZero() {
		holder = t.byID[o.Holder]
	}
	t.clocks.soleVoter = true
	d.began, d.ended = cmp.Or(d.began, t.Now()), 0
	d.revived = append(d.revived, o.Arc)
	d.reviving = append(d.reviving, holder.Node)
	holder.Node.Do(func() {
		holder.Core.Arcs.Revive(o.Revival, func(err error) {
			i := slices.Index(d.reviving, holder.Node)
			d.reviving = slices.Delete(d.reviving, i, i+1)
			if err == nil {
				t.Seen["arc revived"]++
			}
		})
	})
}

// bringBack starts a peer that was given up for lost. One that is a majority by itself
// would serve its old data until it hears of the recovery, as the docs warn.
func (t *Trial) bringBack(p *Peer) {
	alone := func(c wire.Copy) bool {
		return c.Descriptor.Members.Majority(func(m wire.Member) bool { return m.Peer == p.ID })
	}
	if t.Rand().IntN(2) == 0 && !slices.ContainsFunc(p.Core.Arcs.Copies(), alone) {
		t.Peers = append(t.Peers, p)
		p.replicas = t.Config.Arcs.Replicas
		p.Start()
		t.Seen["return after a recovery"]++
	}
}
