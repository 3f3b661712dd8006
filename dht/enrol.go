package dht

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/p2p"
	"github.com/kringle/kringle/internal/statefile"
	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

// prepare gives the peer its ports and its identity. Ports come first, so that
// a taken one costs no admission.
func (s *starter) prepare(ctx context.Context) (err error) {
	if err := ring.CheckName(cmp.Or(s.cfg.Name, hostName())); err != nil {
		return fmt.Errorf("%w: %w", kv.ErrInvalid, err)
	}
	if s.identity, err = s.folder.identity(); err != nil {
		return err
	}
	if s.settings, err = s.folder.settings(s.cfg); err != nil {
		return err
	}
	member, err := s.plan()
	if err != nil {
		return err
	}
	if err := s.checkHost(member); err != nil {
		return fmt.Errorf("%w: %w", kv.ErrInvalid, err)
	}
	if s.origin == Resumed {
		if err := p2p.CheckAlone(ctx, s.cfg.Dir, s.identity, s.cfg.Dial); err != nil {
			return err
		}
	}
	if member {
		if s.listeners, err = s.settings.listen(s.cfg.Host != nil); err != nil {
			return err
		}
	}
	if s.origin != Resumed {
		if err := s.enrol(ctx); err != nil {
			return err
		}
	}
	if r := s.identity.Replicas; s.cfg.Replicas != 0 && s.cfg.Replicas != r {
		return fmt.Errorf("%w: as founded, this ring keeps %d replicas; start again without --replicas, and use `peer replicas N` to change that", kv.ErrInvalid, r)
	}
	if err := checkLeafSet(s.settings.LeafSet, s.identity.Replicas); err != nil {
		return err
	}
	return s.folder.saveSettings(s.settings)
}

func (s *starter) checkHost(member bool) error {
	switch {
	case s.cfg.Host == nil:
		return nil
	case len(s.cfg.Listen) > 0 || s.cfg.MapPort:
		return errors.New("a Host has its own ports, so leave Listen and MapPort unset")
	}
	return p2p.CheckHost(s.cfg.Host, member)
}

// plan decides between founding, joining and resuming.
func (s *starter) plan() (member bool, err error) {
	switch id := s.identity; {
	case id == nil && s.ticket != nil:
		s.origin = Joined
		return !s.cfg.Guest && s.ticket.Grant.Role == Member, nil
	case id == nil && s.cfg.Guest:
		return false, fmt.Errorf("%w: a guest cannot found a ring; give it --join with a ticket from `peer invite`", kv.ErrInvalid)
	case id == nil && s.cfg.Restored:
		return false, fmt.Errorf("%w: %s holds no peer to restore; check --data, or drop --restored to found a new ring", kv.ErrInvalid, s.cfg.Dir)
	case id == nil:
		s.origin = Founded
		return true, nil
	case s.ticket != nil && s.ticket.Ring != id.Ring.ID():
		return false, fmt.Errorf("%w: it is for another ring, %s, and the peer in %s belongs to ring %s; drop --join, or give --data an empty folder",
			ErrTicket, s.ticket.Ring.Short(), s.cfg.Dir, id.Ring.ID().Short())
	case s.cfg.Guest && id.Role() == Member:
		return false, fmt.Errorf("%w: the peer in %s is a member; drop --guest, or run `peer leave` and join again from an empty folder", kv.ErrInvalid, s.cfg.Dir)
	}
	s.origin = Resumed
	return s.identity.Role() == Member, nil
}

func (s *starter) enrol(ctx context.Context) (err error) {
	if s.origin == Founded {
		s.identity = trust.Found(cmp.Or(s.cfg.Replicas, arc.DefaultReplicas))
		// A refused first start must not fix the number of replicas for good.
		if err := checkLeafSet(s.settings.LeafSet, s.identity.Replicas); err != nil {
			return err
		}
	} else if s.identity, err = p2p.Join(ctx, p2p.JoinConfig{
		Ticket: *s.ticket, Dir: s.cfg.Dir, Guest: s.cfg.Guest, MDNS: s.cfg.MDNS, Dial: s.cfg.Dial, Logger: s.cfg.Logger,
	}); err != nil {
		return err
	}
	return statefile.Write(s.folder.path(identityFile), s.identity)
}

// Choose is this peer's part in the enrolment of another.
func (h linkEvents) Choose(ctx context.Context, offer []guid.ID) (guid.ID, error) {
	chosen, err := await(ctx, h.n, func(done func(guid.ID)) {
		if h.n.core.Overlay.Ready() {
			h.n.core.Overlay.Choose(offer, done)
		} else {
			done(guid.ID{})
		}
	})
	if chosen.IsZero() {
		return chosen, errors.Join(err, errors.New("this peer is not ready"))
	}
	return chosen, nil
}
