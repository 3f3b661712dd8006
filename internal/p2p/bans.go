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
	for _, l := range t.links {
		if l.conn != nil && t.bans.ShutOut(l.peer, l.conn.hello.Credential) {
			l.deaf.Store(true)
			t.part(l, &wire.Judgement{Ruling: wire.ShutOut})
			for _, c := range l.connections() {
				go c.resetStreams()
			}
		}
	}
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

// ownBan returns why this peer is out of its ring, if it is.
func (t *Transport) ownBan() error {
	switch {
	case t.bans.Left(t.self):
		return ErrLeft
	case t.bans.ShutOut(t.self, t.cfg.Identity.Credential):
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
