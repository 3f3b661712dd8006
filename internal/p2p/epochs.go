package p2p

import (
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

func (c *connection) peer() trust.Peer { return trust.Peer{ID: c.ID, Role: c.hello.Credential.Role} }

func (t *Transport) ownPeer() trust.Peer { return trust.Peer{ID: t.self, Role: t.cfg.Identity.Role()} }

// Epochs returns what this peer knows of the ring's keys. Change it only through StartEpoch.
func (t *Transport) Epochs() *trust.Epochs { return t.epochs }

// StartEpoch keeps new epochs on disk, enforces them, and passes them to all
// linked peers that remain. A peer that is down gets them with its next link.
func (t *Transport) StartEpoch(epochs *wire.Epochs) error {
	changed, err := t.epochs.Merge(epochs)
	if !changed {
		return nil
	}
	t.mu.Lock()
	t.expel()
	for _, l := range t.links {
		t.shareEpochs(l)
	}
	t.mu.Unlock()
	if err := t.ownBan(); err != nil {
		t.handler.Refused(err)
	}
	return err
}

func (t *Transport) mergeEpochs(epochs *wire.Epochs) {
	if err := t.StartEpoch(epochs); err != nil {
		t.complain("could not keep the ring's new key", t.cfg.Dir, err)
	}
}

func (t *Transport) shareEpochs(l *link) {
	if l.conn == nil || t.cfg.Identity.Role() != ring.Member {
		return
	}
	if epochs := t.epochs.For(l.conn.peer(), l.conn.hello.Epochs.Pass); epochs != nil {
		t.tell(l, epochs)
	}
}

// Company returns this peer, the members that it knows to belong to the present
// epoch, whether they run or not, and the guests that are linked to it.
func (t *Transport) Company() []trust.Peer {
	company := []trust.Peer{t.ownPeer()}
	for _, id := range t.Acquaintances() {
		member := trust.Peer{ID: id, Role: ring.Member}
		if a := t.book.get(id).record; a != nil && t.epochs.Admits(member, passOf(a)) {
			company = append(company, member)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.links {
		if l.conn != nil && l.conn.Role != ring.Member {
			company = append(company, l.conn.peer())
		}
	}
	return company
}

// IsMember reports whether a peer is a member, or has been one, as far as this peer knows.
func (t *Transport) IsMember(peer guid.ID) bool { return slices.Contains(t.book.peers(), peer) }
