package simring

import (
	"slices"
	"time"
)

// fault is one kind of trouble. inject may do nothing if the moment is wrong.
type fault struct {
	name   string
	inject func(t *Trial, p *Peer)
	// late faults delay messages, so that readings of clocks are off.
	late bool
}

var faults = []fault{
	{name: "crash", inject: func(t *Trial, p *Peer) { p.Crash(); t.restartLater(p) }},
	{name: "kill", inject: func(t *Trial, p *Peer) { p.Kill(); t.restartLater(p) }},
	{name: "stop", inject: func(t *Trial, p *Peer) { p.Stop(); t.restartLater(p) }},
	{name: "power cut", inject: func(t *Trial, _ *Peer) {
		for _, p := range t.Up() {
			p.Crash()
			t.restartLater(p)
		}
	}},
	{name: "freeze", late: true, inject: func(t *Trial, p *Peer) {
		p.Node.Freeze()
		t.After(t.while(), p.Node.Thaw)
	}},
	{name: "partition", inject: func(t *Trial, _ *Peer) {
		t.Isolate(t.some()...)
		t.After(t.while(), t.Heal)
	}},
	{name: "isolate", inject: func(t *Trial, p *Peer) {
		t.Isolate(p)
		t.After(t.while(), t.Heal)
	}},
	{name: "one-way cut", inject: func(t *Trial, _ *Peer) {
		t.Cut(t.some(), t.some())
		t.After(t.while(), t.Heal)
	}},
	{name: "noise", late: true, inject: func(t *Trial, _ *Peer) {
		t.Noise = t.Rand().Float64() / 10
		t.After(t.while(), func() { t.Noise = 0 })
	}},
	{name: "skew", late: true, inject: func(t *Trial, p *Peer) {
		p.Node.Skew = time.Duration(t.Rand().Int64N(int64(2*time.Hour))) - time.Hour
	}},
	{name: "slow disk", late: true, inject: func(t *Trial, p *Peer) {
		disk := p.Disk
		disk.Sync = t.while()
		t.After(t.while(), func() { disk.Sync = t.Sync })
	}},
	{name: "full disk", inject: func(t *Trial, p *Peer) {
		disk := p.Disk
		disk.NoRoom = true
		t.After(t.while(), func() { disk.NoRoom = false })
	}},
	{name: "join", inject: func(t *Trial, _ *Peer) {
		for n := 1 + t.Rand().IntN(3); n > 0 && len(t.Peers) < 12; n-- {
			t.Add()
		}
	}},
	{name: "guest", inject: func(t *Trial, _ *Peer) {
		if len(t.Peers) < 12 {
			t.AddGuest()
		}
	}},
	{name: "leave", inject: func(t *Trial, p *Peer) {
		if t.mayLose(p) {
			p.Leave(func(error) {})
		}
	}},
	{name: "lose a peer", inject: func(t *Trial, p *Peer) {
		// In a ring smaller than r, a lost voter has no successor to be swapped for.
		if len(t.members()) >= t.Config.Arcs.Replicas && t.mayLoseDisk(p) {
			p.Destroy()
			t.Add()
		}
	}},
	{name: "wipe", inject: func(t *Trial, p *Peer) {
		if t.mayLoseDisk(p) {
			p.Crash()
			p.Wipe()
			t.restartLater(p)
		}
	}},
	{name: "restore", inject: func(t *Trial, p *Peer) {
		restore := p.Backup()
		t.After(t.while(), func() {
			if t.Running() && p.Up() && t.mayLoseDisk(p) {
				p.Kill()
				restore(true)
				t.restartLater(p)
			}
		})
	}},
	{name: "damage", inject: func(t *Trial, p *Peer) {
		if t.mayLoseDisk(p) {
			t.damaged = true
			for range 8 {
				p.Disk.Damage(false)
			}
		}
	}},
}

// while draws how long a fault lasts: from 20 ms to 8 s, evenly by magnitude.
func (t *Trial) while() time.Duration {
	d := 20 * time.Millisecond << t.Rand().IntN(8)
	return d + time.Duration(t.Rand().Int64N(int64(2*d)))
}

func (t *Trial) some() []*Peer {
	return slices.DeleteFunc(slices.Clone(t.Peers), func(*Peer) bool { return t.Rand().IntN(2) == 0 })
}

func (t *Trial) restartLater(p *Peer) {
	t.After(t.while(), func() {
		if !slices.Contains(t.Peers, p) {
			return
		}
		if !p.Up() {
			p.Start()
		} else if t.Running() {
			t.restartLater(p) // it may still be stopping
		}
	})
}

// mayLose lets one peer at a time go for good, as a careful operator would. No
// store survives the loss of a majority, so that is left to the recovery's tests.
func (t *Trial) mayLose(p *Peer) bool {
	ok := t.whole && !t.damaged && !p.Guest && len(t.Peers) > 1
	t.whole = t.whole && !ok
	return ok
}

func (t *Trial) mayLoseDisk(p *Peer) bool {
	return t.redundant && t.mayLose(p)
}
