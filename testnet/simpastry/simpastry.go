// Package simpastry runs a pastry.Application on a simulated ring. The peers run
// the real overlay, and a seed replays exactly.
package simpastry

import (
	"errors"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/apps"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/pastry"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

const (
	appName  = "app"
	joinWait = time.Minute
)

// Ring is a simulated ring. Time passes only in the World's Run and RunUntil, and
// in this package's functions that wait. The World also sets delays and losses.
type Ring struct {
	*sim.World
	// LeafSet is the size of the leaf sets of later peers: 32 if zero.
	LeafSet int

	peers []*Peer
}

// Peer is a simulated member. Its Node crashes and freezes it.
type Peer struct {
	*sim.Node
	overlay *overlay.Overlay
	apps    *apps.Host
}

// New returns a ring without peers.
func New(seed uint64) *Ring { return &Ring{World: sim.New(seed)} }

// Join adds a peer with a random GUID, and waits until it has its place. start
// makes its application. If start is nil, the peer runs none.
func (r *Ring) Join(start func(pastry.Peer) pastry.Application) (*Peer, error) {
	p := &Peer{Node: r.Add(guid.Random(r.Rand()))}
	p.apps = apps.New(p.Node)
	p.overlay = overlay.New(p.Node, machine{p}, overlay.Config{LeafSet: r.LeafSet, Upcalls: p.apps})
	p.apps.Overlay = p.overlay
	p.Run(machine{p})
	if start != nil {
		p.apps.Start(appName, func(peer pastry.Peer) proc.Process { return start(peer) })
	}
	var contacts []guid.ID
	for _, other := range r.Peers() {
		contacts = append(contacts, other.Self())
	}
	if len(contacts) == 0 {
		p.overlay.Found()
	} else {
		p.overlay.Join(contacts[max(0, len(contacts)-wire.MaxContacts):])
	}
	r.peers = append(r.peers, p)
	if !r.RunUntil(p.overlay.Ready, joinWait) {
		return p, errors.New("the peer did not join within a simulated minute; check that others run and can be reached")
	}
	return p, nil
}

// Peers returns those that have not crashed, in the order of their joins.
func (r *Ring) Peers() []*Peer { return slices.DeleteFunc(slices.Clone(r.peers), (*Peer).Crashed) }

// Route sends data from a peer to the application at the root of key, and waits
// for the outcome.
func (r *Ring) Route(from *Peer, key guid.ID, data []byte) (receipt pastry.Receipt, err error) {
	ended := false
	from.apps.Route(appName, key, data, func(got pastry.Receipt, failure error) {
		receipt, err, ended = got, failure, true
	})
	if !r.RunUntil(func() bool { return ended }, joinWait) {
		err = errors.New("the sending peer has crashed or is frozen")
	}
	return receipt, err
}

// machine is the peer as the simulator and the overlay see it.
type machine struct{ peer *Peer }

func (m machine) Receive(from guid.ID, message proc.Message) {
	if !m.peer.overlay.Handle(from, message) {
		m.peer.apps.Receive(from, message.(wire.Message))
	}
}

func (m machine) Flush()                { m.peer.apps.Flush() }
func (m machine) Event(e overlay.Event) { m.peer.apps.Event(e) }

func (machine) Deliver(_, _ guid.ID, _ wire.Message)                {}
func (machine) Gather(_ guid.ID, _ wire.Message, done func([]byte)) { done(nil) }

func (m machine) LinkClosed(peer guid.ID) {
	m.peer.overlay.LinkClosed(peer)
	m.peer.apps.TellWatchers(func(w proc.LinkWatcher) { w.LinkClosed(peer) })
}

func (m machine) DialFailed(peer guid.ID) {
	m.peer.overlay.DialFailed(peer)
	m.peer.apps.TellWatchers(func(w proc.LinkWatcher) { w.DialFailed(peer) })
}
