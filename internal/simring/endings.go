package simring

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/testnet/sim"
)

// Crash ends the peer in silence, as a power cut does.
func (p *Peer) Crash() {
	p.remember()
	p.Node.Crash()
	p.ring.closeRelayed(p.Node, keepAlive)
}

// Kill ends the peer so that its connections close. Unsynced writes are lost too.
func (p *Peer) Kill() {
	p.remember()
	var others []*sim.Node
	for _, other := range p.ring.Up() {
		others = append(others, other.Node)
	}
	p.Node.Kill(others...)
	p.ring.closeRelayed(p.Node, time.Millisecond)
}

// Stop does what SIGTERM does. The peer is down within ten seconds.
func (p *Peer) Stop() {
	node := p.Node
	p.stopping = node
	exit := func() {
		p.remember()
		p.Core.Overlay.Leave()
		node.After(time.Millisecond, p.Kill)
	}
	node.After(10*time.Second, exit)
	node.After(0, func() { p.Core.Arcs.Stop(exit) })
}

// Leave hands everything over and removes the peer, or tells why it could not.
func (p *Peer) Leave(done func(error)) {
	p.leaving = p.Node
	p.Node.After(0, func() {
		p.Core.Arcs.Leave(func(err error) {
			if err == nil {
				p.Core.Overlay.Leave()
				p.Node.After(time.Millisecond, p.Destroy)
			} else {
				p.leaving = nil
			}
			done(err)
		})
	})
}

// Evict does what `peer evict` does. The others hear of it one by one, and the
// peer runs on meanwhile.
func (p *Peer) Evict() {
	const spread = 500 * time.Millisecond
	r := p.ring
	r.evicted = append(r.evicted, p.ID)
	for _, other := range r.Up() {
		if other != p {
			other.Node.After(upTo(r.Rand(), spread), func() { other.ban(p.ID) })
		}
	}
	r.After(spread, p.Destroy)
}

func (p *Peer) ban(id guid.ID) {
	p.ring.bans[path{p.ID, id}] = true
	p.ring.bans[path{id, p.ID}] = true
	p.Core.Overlay.Forget(id)
	p.Core.Arcs.Evict(id)
}

// Destroy ends the peer for good, with its disk.
func (p *Peer) Destroy() {
	if p.Up() {
		p.Kill()
	}
	p.ring.Peers = slices.DeleteFunc(p.ring.Peers, func(other *Peer) bool { return other == p })
}

func (p *Peer) destroyed() bool { return !slices.Contains(p.ring.Peers, p) }

// Wipe empties the disk of a peer that is down. It keeps its GUID.
func (p *Peer) Wipe() {
	p.Disk.platter = newPlatter(p.ring.Rand().Uint64())
	p.diskSwapped = true
}

// Backup copies the disk, and returns how to put the copy back while the peer is
// down. A declared restore is one with --restored.
func (p *Peer) Backup() (restore func(declared bool)) {
	backup := p.Disk.clone()
	return func(declared bool) {
		p.Disk.platter = backup.clone()
		p.diskSwapped = true
		if declared {
			p.Disk.life = p.ring.Rand().Uint64() | 1
		}
	}
}
