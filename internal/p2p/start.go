package p2p

import (
	"github.com/libp2p/go-libp2p/core/network"

	"github.com/kringle/kringle/ring"
)

// Start runs the peer's protocols on its Host. After an error, only Close is of use.
func (t *Transport) Start() (err error) {
	t.host = t.cfg.Host
	if t.host == nil {
		if t.tcp, err = newTCP(t.cfg.Identity.Key, t.cfg.Dial, t.cfg.Listeners); err != nil {
			return err
		}
		t.tcp.complain = t.complain
		own, err := newHost(t.cfg.Identity.Key, t.tcp)
		if err != nil {
			return err
		}
		t.host = own
		own.swarm.SetStreamHandler(t.sortStreams(own.swarm.StreamHandler()))
		own.swarm.Notify(&network.NotifyBundle{ConnectedF: t.onConnected})
	}
	if t.cfg.Identity.Role() == ring.Member {
		t.Handle(dialBackService, ring.Member, t.dialBack)
		t.Handle(punchService, ring.Member, t.followPunch)
		if err := t.startRelay(); err != nil {
			return err
		}
	}
	t.host.SetStreamHandler(streamProtocol, t.serveStream)
	t.host.SetStreamHandler(linkProtocol, t.onLinkStream)
	close(t.started)
	if t.cfg.Listeners != nil {
		for _, e := range t.cfg.Listeners.bound {
			if err := t.host.Network().Listen(parseMultiaddrs([]string{e.multiaddr()})...); err != nil {
				return err
			}
		}
	}
	t.spawnIfOpen(t.patrol)
	if t.cfg.MDNS {
		t.spawnIfOpen(t.discover)
	}
	if t.cfg.MapPort {
		t.spawnIfOpen(t.mapPort)
	}
	return nil
}

// spawn runs f on a goroutine that Close waits for. The caller holds mu, or is
// such a goroutine.
func (t *Transport) spawn(f func()) { t.workers.Go(f) }

// spawnIfOpen is spawn for any other caller. It reports whether f runs.
func (t *Transport) spawnIfOpen(f func()) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		t.spawn(f)
	}
	return !t.closed
}

// Close ends all links at once, and waits for their goroutines.
func (t *Transport) Close() error {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	// The ports go first, so that a peer that sees its link end is refused at once.
	if own, ok := t.host.(*ownHost); ok {
		t.tcp.closing.Store(true)
		own.swarm.ListenClose(own.swarm.ListenAddresses()...)
	}
	t.cfg.Listeners.Close()
	t.cancel()
	t.leaving.Do(t.leaveHost)
	t.workers.Wait()
	return t.book.save()
}

func (t *Transport) leaveHost() {
	if t.host == nil {
		return
	}
	t.host.RemoveStreamHandler(linkProtocol)
	t.host.RemoveStreamHandler(streamProtocol)
	if t.relay != nil {
		t.relay.Close()
	}
	if t.cfg.Host == nil {
		t.host.Close()
	}
}
