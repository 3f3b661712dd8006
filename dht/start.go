package dht

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/apps"
	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/loop"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/p2p"
	"github.com/kringle/kringle/internal/statefile"
	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// Start runs a peer until Close. It returns before the peer is ready, except
// that a first join waits until a member admits it. ctx bounds only that wait.
func Start(ctx context.Context, cfg Config) (*Node, error) {
	ticket, err := cfg.check()
	if err != nil {
		return nil, err
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	s := &starter{cfg: cfg, ticket: ticket}
	if s.folder, err = openFolder(cfg.Dir); err != nil {
		return nil, err
	}
	var n *Node
	if err = s.prepare(ctx); err == nil {
		n, err = s.launch()
	}
	if err != nil {
		s.listeners.Close()
		return nil, errors.Join(err, s.folder.close())
	}
	return n, nil
}

// check refuses what it can before anything is written. It returns the ticket, if any.
func (cfg *Config) check() (*trust.Ticket, error) {
	if err := checkZone(cfg.Zone); err != nil {
		return nil, err
	}
	switch {
	case cfg.Dir == "":
		return nil, fmt.Errorf("%w: a peer needs a folder: set Dir", kv.ErrInvalid)
	case cfg.Replicas != 0 && checkReplicas(cfg.Replicas) != nil:
		return nil, checkReplicas(cfg.Replicas)
	case cfg.LeafSet < 0 || cfg.LeafSet > wire.MaxPeerList/2 || cfg.LeafSet%2 == 1:
		return nil, fmt.Errorf("%w: a leaf set has an even size from 2 to %d, not %d", kv.ErrInvalid, wire.MaxPeerList/2, cfg.LeafSet)
	case cfg.ReplaceAfter < 0 || cfg.MaxLinks < 0:
		return nil, fmt.Errorf("%w: the time to replace a peer and the limit of links cannot be negative", kv.ErrInvalid)
	case cfg.Join == "":
		return nil, nil
	}
	ticket, err := trust.ParseTicket(cfg.Join)
	return &ticket, err
}

func checkLeafSet(size, replicas int) error {
	if least := 2 * (replicas - 1); size != 0 && size < least {
		return fmt.Errorf("%w: %d replicas need a leaf set of at least %d, not %d", kv.ErrInvalid, replicas, least, size)
	}
	return nil
}

// starter is a peer on its way from a folder to a Node.
type starter struct {
	cfg       Config
	ticket    *trust.Ticket
	folder    *folder
	settings  settings
	identity  *trust.Identity
	listeners *p2p.Listeners
	origin    Origin
}

// launch wires the state machines to the network, the disk and the clock.
func (s *starter) launch() (*Node, error) {
	n := &Node{
		folder: s.folder, identity: s.identity, id: s.identity.ID(), origin: s.origin,
		started: time.Now(), log: s.cfg.Logger, loop: loop.New(),
		firstReady: make(chan struct{}), viewChanged: make(chan struct{}, 1),
		topics: map[string]topic{}, addresses: map[string]string{}, figures: map[string]func() float64{},
	}
	n.beginLife()
	n.calls.init(n)
	n.env = newEnv(n)
	n.apps = apps.New(n.env)
	if err := s.openTransport(n); err != nil {
		return nil, err
	}
	disk, err := s.openDisk(n)
	if err != nil {
		return nil, err
	}

	cfg := core.Config{
		Overlay: overlay.Config{LeafSet: s.settings.LeafSet, Remember: s.cfg.Remember, Guest: n.Role() != Member, Upcalls: n.apps},
		Arcs:    s.arcConfig(n),
		Message: n.apps.Receive, Gather: n.onQuestion, OnOverlay: n.onOverlay,
	}
	n.post(n.entrance())
	n.transport.Handle(askProtocol, CacheOnly, n.serveQuestion)
	n.startServices(&cfg)
	if n.core, err = core.New(n.env, disk, cfg); err != nil {
		n.halt(err)
		n.loop.Stop()
		close(n.loopEnded)
		n.waitForWorkers()
		return nil, errors.Join(err, n.closeDisk())
	}
	n.apps.Overlay = n.core.Overlay
	n.background(n.keepKnown)
	s.startTransport(n)
	go n.runLoop()
	go n.supervise()
	return n, nil
}

// entrance returns the loop's first event, which takes the peer into its ring.
func (n *Node) entrance() func() {
	var peers known
	established, err := statefile.Read(n.folder.path(knownFile), &peers)
	if err != nil {
		n.log.Warn("the list of known peers is lost, so this peer tries all whose addresses it has", "err", err)
		established, peers = true, nil
	}
	// A crash may have come before the latest peers were saved.
	acquaintances := n.transport.Acquaintances()
	for _, peer := range acquaintances[:min(len(acquaintances), wire.MaxContacts)] {
		if !slices.Contains(peers, peer) {
			peers = append(peers, peer)
		}
	}
	evicted := n.transport.Evictions()
	peers = slices.DeleteFunc(peers, func(p guid.ID) bool { return slices.Contains(evicted, p) })

	return func() {
		for _, peer := range evicted {
			n.core.Arcs.Evict(peer)
		}
		switch founder := n.identity.Credential.Ticket == 0; {
		case established:
			n.core.Overlay.Resume(peers)
		case founder:
			n.core.Overlay.Resume(peers)
			n.core.Arcs.Found()
		default:
			n.core.Overlay.Join(peers)
		}
	}
}

// keepKnown saves the known peers when they change, at most once a second.
func (n *Node) keepKnown(ctx context.Context) {
	if n.WaitReady(ctx) != nil {
		return
	}
	var saved known
	for first := true; ; first = false {
		peers, err := look(ctx, n, func() known { return n.core.Overlay.Known() })
		if err == nil && (first || !slices.Equal(peers, saved)) {
			saved = peers
			if err := errors.Join(n.transport.Save(), statefile.Write(n.folder.path(knownFile), &peers)); err != nil {
				n.log.Warn("cannot save the list of known peers", "err", err)
			}
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
		select {
		case <-n.viewChanged:
		case <-ctx.Done():
			return
		}
	}
}
