package simring

// The faults of this file lose nothing that was synced, so any number may come at once.

// growth is how many peers a ring may gain in a trial.
const growth = 5

func (t *Trial) crash(p *Peer) bool {
	p.Crash()
	t.restartLater(p)
	return true
}

func (t *Trial) kill(p *Peer) bool {
	p.Kill()
	t.restartLater(p)
	return true
}

func (t *Trial) stop(p *Peer) bool {
	if p.stopping == p.Node {
		return false
	}
	p.Stop()
	t.restartLater(p)
	return true
}

func (t *Trial) cutPower(*Peer) bool {
	for _, p := range t.Up() {
		t.crash(p)
	}
	return true
}

func (t *Trial) freeze(p *Peer) bool {
	if p.Node.Frozen() {
		return false
	}
	d := t.while()
	t.clocks.longestFreeze = max(t.clocks.longestFreeze, d)
	p.Node.Freeze()
	t.After(d, p.Node.Thaw)
	return true
}

// cutForAWhile reports whether cut has cut anything new.
func (t *Trial) cutForAWhile(cut func()) bool {
	before := len(t.cuts)
	cut()
	if len(t.cuts) == before {
		return false
	}
	t.After(t.while(), t.Heal)
	return true
}

func (t *Trial) partition(*Peer) bool {
	return t.cutForAWhile(func() { t.Isolate(t.some()...) })
}

func (t *Trial) isolate(p *Peer) bool {
	return t.cutForAWhile(func() { t.Isolate(p) })
}

func (t *Trial) cutOneWay(*Peer) bool {
	return t.cutForAWhile(func() { t.Cut(t.some(), t.some()) })
}

func (t *Trial) makeNoise(*Peer) bool {
	if len(t.Peers) == 1 {
		return false
	}
	t.clocks.noisy = true
	t.Noise = t.Rand().Float64() / 10
	t.After(t.while(), func() { t.Noise = 0 })
	return true
}

// slowLink holds up all that is sent to a peer, as a download that fills its line does.
func (t *Trial) slowLink(p *Peer) bool {
	if len(t.Peers) == 1 || p.Lag > 0 {
		return false
	}
	p.Lag = byMagnitude(t.Rand(), 4)
	t.clocks.longestLag = max(t.clocks.longestLag, p.Lag)
	t.After(upTo(t.Rand(), faultsLast/2), func() { p.Lag = 0 })
	return true
}

// firewall leaves one member that can be dialled. Other faults may take that one.
func (t *Trial) firewall(p *Peer) bool {
	open := t.where(func(other *Peer) bool { return other != p && !other.Guest && !other.firewalled })
	if p.firewalled || len(open) == 0 {
		return false
	}
	p.Firewall()
	return true
}

func (t *Trial) slowDisk(p *Peer) bool {
	if p.Guest {
		return false
	}
	disk := p.Disk
	disk.Sync = t.while()
	t.After(t.while(), func() { disk.Sync = t.Sync })
	return true
}

func (t *Trial) fillDisk(p *Peer) bool {
	if p.Guest || p.Disk.NoRoom {
		return false
	}
	disk := p.Disk
	disk.NoRoom = true
	t.After(t.while(), func() { disk.NoRoom = p.staysFull })
	return true
}

// fillDiskForGood waits until no arc needs the peer to make up for a loss.
func (t *Trial) fillDiskForGood(p *Peer) bool {
	full := t.where(func(p *Peer) bool { return p.staysFull })
	if p.Guest || p.staysFull || len(full) > t.Size/4 || !t.intact(1) {
		return false
	}
	p.staysFull, p.Disk.NoRoom = true, true
	return true
}

func (t *Trial) join(*Peer) bool {
	room := t.Size + growth - len(t.Peers)
	for range min(room, 1+t.Rand().IntN(3)) {
		t.Add()
	}
	return room > 0
}

func (t *Trial) addGuest(*Peer) bool {
	if len(t.Peers) >= t.Size+growth {
		return false
	}
	t.AddGuest()
	return true
}
