package p2p

import (
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// Ban keeps bans on disk, enforces them, and passes those that are new to all
// linked peers. A peer that is down gets them with its next link.
func (t *Transport) Ban(bans ...wire.Ban) error {
	added, err := t.bans.Add(bans...)
	if len(added) == 0 {
		return err
	}
	t.mu.Lock()
	t.expel()
	if t.cfg.Identity.Role() == ring.Member {
		t.tellAll(&wire.Bans{List: added})
	}
	t.mu.Unlock()

	if err := t.ownBan(); err != nil {
		t.handler.Refused(err)
	}
	for _, ban := range added {
		if ban.OfPeer() && ban.Subject != t.self {
			t.handler.Banned(ban)
		}
	}
	return err
}

// shutOut reports whether c's peer is banned, or does not remain in the present epoch.
func (t *Transport) shutOut(c *connection) bool {
	return t.bans.ShutOut(c.ID, c.hello.Credential) || !t.epochs.Admits(c.peer(), c.hello.Epochs.Pass)
}

// expel ends the links and streams of the peers that are shut out.
func (t *Transport) expel() {
	for _, c := range t.accepted {
		if t.shutOut(c) {
			c.expelled.Store(true)
			go c.resetStreams()
		}
	}
	for _, l := range t.links {
		if l.conn != nil && t.shutOut(l.conn) {
			l.deaf.Store(true)
			t.part(l, &wire.Judgement{Ruling: wire.ShutOut})
		}
	}
}

// ownBan returns why this peer is out of its ring, if it is.
func (t *Transport) ownBan() error {
	switch {
	case t.bans.Left(t.self):
		return ErrLeft
	case t.bans.ShutOut(t.self, t.cfg.Identity.Credential) || !t.epochs.Admits(t.ownPeer(), t.epochs.Public().Pass):
		return ErrEvicted
	}
	return nil
}

// Evictions returns the peers that are banned by their GUID.
func (t *Transport) Evictions() (peers []guid.ID) {
	for _, ban := range t.bans.List() {
		if ban.OfPeer() {
			peers = append(peers, ban.Subject)
		}
	}
	return peers
}
