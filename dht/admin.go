package dht

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const banTopic = "kringle/ban"

func (n *Node) startAdmin() {
	n.startEpochs()
	n.HandleAsk(banTopic, Member, func(_ context.Context, request []byte) []byte {
		var bans wire.Bans
		if codec.Decode(request, &bans) == nil {
			if err := n.transport.Ban(bans.List...); err != nil {
				n.log.Error("cannot keep an eviction", "err", err)
			}
		}
		return nil
	})
}

// Invite returns a ticket: one line that lets any number of peers join until it
// expires. Keep it as secret as a password. Only a member may invite.
func (n *Node) Invite(ctx context.Context, inv Invitation) (string, error) {
	switch {
	case n.Role() != Member:
		return "", n.notAllowed()
	case !inv.Role.Valid() || inv.Expires < 0:
		return "", fmt.Errorf("%w: a ticket needs a known role, and a time to expire that is not negative", kv.ErrInvalid)
	case n.ctx.Err() != nil:
		return "", ErrClosed
	}
	expires := time.Now().Add(cmp.Or(inv.Expires, DefaultExpiry))
	if len(n.transport.Epochs().Public().Heads) > 1 {
		// Two evictions have crossed, and neither's key is secret from both of the evicted.
		if err := n.changeKey(ctx, guid.ID{}); err != nil {
			return "", err
		}
	}
	ticket, err := n.transport.Invite(inv.Role, expires)
	if err != nil {
		return "", fmt.Errorf("%w: %w", kv.ErrUnavailable, err)
	}
	return ticket.Text(), nil
}

// Revoke makes a ticket admit nobody more. Peers that have joined with it stay.
func (n *Node) Revoke(ctx context.Context, ticket string) error {
	return n.banTicket(ctx, ticket, wire.BanTicket)
}

// EvictGuestsOf revokes a ticket, and shuts out all guests that joined with it.
func (n *Node) EvictGuestsOf(ctx context.Context, ticket string) error {
	return n.banTicket(ctx, ticket, wire.BanTicket, wire.BanGuests)
}

func (n *Node) banTicket(ctx context.Context, text string, kinds ...wire.BanKind) error {
	ticket, err := trust.ParseTicket(text)
	if err != nil {
		return fmt.Errorf("%w: %w", kv.ErrInvalid, err)
	}
	if ticket.Ring != n.Ring() {
		return fmt.Errorf("%w: %w: it is for another ring, %s; revoke it on a member of that one", kv.ErrInvalid, ErrTicket, ticket.Ring.Short())
	}
	var bans []wire.Ban
	for _, kind := range kinds {
		bans = append(bans, trust.TicketBan(kind, ticket.Grant.Serial))
	}
	return n.ban(ctx, bans...)
}

// Evict shuts a member or a guest out of the ring for good, and has its replicas
// replaced. It refuses a running member that some arc needs for its majority.
//
// Evicting a member changes the ring's key, so that its folder is of no more use.
// That ends all tickets, and shuts out the guests that are not connected.
func (n *Node) Evict(ctx context.Context, peer guid.ID) error {
	if peer == n.id || peer.IsZero() {
		return fmt.Errorf("%w: name another peer to evict; to take this one out, run `peer leave`", kv.ErrInvalid)
	}
	if n.Role() != Member {
		return n.notAllowed()
	}
	copies, err := n.copies(ctx)
	if err != nil {
		return err
	}
	before := len(arc.Survey(copies))
	delete(copies, peer)
	if len(arc.Survey(copies)) > before {
		return fmt.Errorf("%w: without peer %s some keys would have no majority; first add a member or start the stopped ones, or run `peer leave` on it",
			kv.ErrUnavailable, peer.Short())
	}
	keyErr := n.changeKey(ctx, peer)
	if keyErr != nil {
		keyErr = fmt.Errorf("the peer is shut out, but its folder still holds the ring's key, so evict it again: %w", keyErr)
	}
	return errors.Join(n.ban(ctx, wire.Ban{Kind: wire.BanPeer, Subject: peer}), keyErr)
}

// ban returns once every member that can be reached has the bans on disk.
func (n *Node) ban(ctx context.Context, bans ...wire.Ban) error {
	if n.Role() != Member {
		return n.notAllowed()
	}
	if n.ctx.Err() != nil {
		return ErrClosed
	}
	if err := n.transport.Ban(bans...); err != nil {
		return err
	}
	if _, _, err := n.Ask(ctx, banTopic, codec.Append(nil, &wire.Bans{List: bans})); err != nil {
		return fmt.Errorf("%w: this peer enforces it, and is still telling the others: %w", kv.ErrUnknown, err)
	}
	return nil
}
