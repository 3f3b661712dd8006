package p2p

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// ticketAddresses keeps a ticket short enough to paste.
const ticketAddresses = 6

// Invite makes a ticket. It names other members too, so that it outlives this
// one, and so that a joiner who cannot dial this one can dial its relays.
func (t *Transport) Invite(role ring.Role, expires time.Time) (trust.Ticket, error) {
	ticket, err := t.epochs.Issue(role, expires)
	own := directAddresses(t.address.Load())
	var others []string
	for _, a := range t.contacts(3)[1:] {
		if good := t.book.get(a.Key.ID()).good; good != "" {
			others = append(others, good)
		} else if direct := directAddresses(&a); len(direct) > 0 {
			others = append(others, direct[0])
		}
	}
	ticket.Multiaddrs = parseMultiaddrs(slices.Concat(own[:min(len(own), ticketAddresses-len(others))], others))
	return ticket, err
}

// contacts returns this member's record, and then those of linked members: its
// relays first, and last those that need relays themselves.
func (t *Transport) contacts(limit int) []wire.Address {
	t.mu.Lock()
	defer t.mu.Unlock()
	var relays, open, hidden []wire.Address
	for _, l := range t.memberLinks(len(t.links)) {
		switch a := t.book.get(l.peer).record; {
		case a == nil:
		case l.relays:
			relays = append(relays, *a)
		case len(relaysOf(a)) == 0:
			open = append(open, *a)
		default:
			hidden = append(hidden, *a)
		}
	}
	records := slices.Concat([]wire.Address{*t.address.Load()}, relays, open, hidden)
	return records[:min(len(records), limit)]
}

// admit is the member's half of a first join.
func (t *Transport) admit(ctx context.Context, c *connection, knock *wire.Knock) error {
	id := t.cfg.Identity
	if ruling := t.epochs.Judge(knock.Grant, t.bans, time.Now()); ruling != wire.Accepted {
		return errors.Join(rejection(ruling), c.say(&wire.Judgement{Ruling: ruling}))
	}
	if err := c.say(&wire.Judgement{Ruling: wire.Accepted}); err != nil {
		return err
	}
	role := roleOf(knock)
	if role == ring.Member {
		if err := t.chooseKey(ctx, c); err != nil {
			return err
		}
	}
	claim, err := expect[*wire.Claim](c)
	if err != nil {
		return err
	}
	epochs := t.epochs.Welcome(knock.Grant, trust.Peer{ID: claim.Key.ID(), Role: role})
	if epochs == nil {
		return c.say(&wire.Judgement{Ruling: wire.NotNow})
	}
	admission := id.Admit(claim.Key, role, knock.Grant.Serial)
	admission.Contacts = t.contacts(wire.MaxContacts / 2)
	t.log.Info("admitted a peer", "peer", claim.Key.ID(), "role", role, "from", c.remoteIP())
	return errors.Join(c.say(admission), c.say(epochs))
}

func roleOf(knock *wire.Knock) ring.Role {
	if knock.Guest && knock.Grant.Role == ring.Member {
		return ring.Guest
	}
	return knock.Grant.Role
}
