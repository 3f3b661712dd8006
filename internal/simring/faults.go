package simring

import "time"

// fault is one kind of trouble.
type fault struct {
	name string
	// inject reports false if the moment or the peer is wrong, and is then tried again
	// soon. It calls happened when the fault has taken effect, which may be later or never.
	inject func(t *Trial, p *Peer, happened func()) bool
	// logs is in the errors that peers may log because of it.
	logs string
}

var faults = []*fault{
	{name: "crash", inject: now((*Trial).crash)},
	{name: "kill", inject: now((*Trial).kill)},
	{name: "stop", inject: now((*Trial).stop)},
	{name: "power cut", inject: now((*Trial).cutPower)},
	{name: "lost zone", inject: now((*Trial).loseZone)},
	{name: "freeze", inject: now((*Trial).freeze)},
	{name: "partition", inject: now((*Trial).partition)},
	{name: "isolation", inject: now((*Trial).isolate)},
	{name: "one-way cut", inject: now((*Trial).cutOneWay)},
	{name: "noise", inject: now((*Trial).makeNoise)},
	{name: "slow link", inject: now((*Trial).slowLink)},
	{name: "firewall", inject: now((*Trial).firewall)},
	{name: "one wrong clock", inject: now((*Trial).setOneClock)},
	{name: "wrong clocks", inject: now((*Trial).setClock)},
	{name: "slow disk", inject: now((*Trial).slowDisk)},
	{name: "full disk", inject: now((*Trial).fillDisk)},
	{name: "disk that stays full", inject: now((*Trial).fillDiskForGood)},
	{name: "join", inject: now((*Trial).join)},
	{name: "guest", inject: now((*Trial).addGuest)},

	{name: "change of r", inject: now((*Trial).changeReplicas)},
	{name: "leave", inject: (*Trial).leave},
	{name: "eviction", inject: now((*Trial).evict)},
	{name: "lost peer", inject: now((*Trial).losePeer)},
	{name: "wipe", inject: now((*Trial).wipe)},
	{name: "restore", inject: (*Trial).restore},
	{name: "rollback", inject: (*Trial).rollBack, logs: "gone back in time"},
	{name: "damage", inject: now((*Trial).damage), logs: "damaged"},
	{name: "lost table", inject: now((*Trial).loseTable)},

	{name: "lost majority", inject: (*Trial).loseMajority},
	{name: "stop and loss in a pair", inject: (*Trial).stopAndLoseInPair},
}

// FaultKinds names all kinds of fault.
func FaultKinds() (names []string) {
	for _, f := range faults {
		names = append(names, f.name)
	}
	return names
}

// now is for the faults that take effect at once.
func now(inject func(*Trial, *Peer) bool) func(*Trial, *Peer, func()) bool {
	return func(t *Trial, p *Peer, happened func()) bool {
		ok := inject(t, p)
		if ok {
			happened()
		}
		return ok
	}
}

// drawFaults draws one from the mix about once in each period.
func (t *Trial) drawFaults(period time.Duration) {
	if !t.Running() {
		return
	}
	f := pick(t.Rand(), t.mix...)
	if !t.waiting[f] {
		t.waiting[f] = true
		t.soon(func() bool {
			p := t.AnyUp()
			t.waiting[f] = p == nil || !f.inject(t, p, func() { t.count(f, p) })
			return !t.waiting[f]
		})
	}
	t.After(upTo(t.Rand(), 2*period), func() { t.drawFaults(period) })
}

func (t *Trial) count(f *fault, p *Peer) {
	t.Faults[f.name]++
	if t.Log != nil {
		t.Log("%v: %s, drawn for %s", t.Now(), f.name, p.ID.Short())
	}
}

// soon tries until it succeeds or the faults end.
func (t *Trial) soon(try func() bool) {
	if t.Running() && !try() {
		t.After(upTo(t.Rand(), 400*time.Millisecond), func() { t.soon(try) })
	}
}

func (t *Trial) restartLater(p *Peer) {
	node := p.Node
	t.After(t.while(), func() {
		t.soon(func() bool {
			if p.destroyed() || p.Node != node {
				return true
			}
			if p.Up() {
				return false // it is still stopping
			}
			p.Start()
			return true
		})
	})
}
