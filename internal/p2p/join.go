package p2p

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	ma "github.com/multiformats/go-multiaddr"

	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// ticketAddresses keeps a ticket short enough to paste.
const ticketAddresses = 6

// Invite makes a ticket. It names other members too, so that it outlives this one.
func (t *Transport) Invite(role ring.Role, expires time.Time) trust.Ticket {
	ticket := t.cfg.Identity.Issue(role, expires)
	own := t.address.Load().Multiaddrs
	var others []string
	for _, a := range t.contacts(3)[1:] {
		if good := t.book.get(a.Key.ID()).good; good != "" {
			others = append(others, good)
		} else if len(a.Multiaddrs) > 0 {
			others = append(others, a.Multiaddrs[0])
		}
	}
	for _, text := range slices.Concat(own[:min(len(own), ticketAddresses-len(others))], others) {
		if m, err := ma.NewMultiaddr(text); err == nil {
			ticket.Multiaddrs = append(ticket.Multiaddrs, m)
		}
	}
	return ticket
}

// contacts returns this member's record, and then those of linked members.
func (t *Transport) contacts(limit int) []wire.Address {
	records := []wire.Address{*t.address.Load()}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.memberLinks(limit - 1) {
		if a := t.book.get(l.peer).record; a != nil {
			records = append(records, *a)
		}
	}
	return records
}

// admit is the member's half of a first join.
func (t *Transport) admit(ctx context.Context, c *connection, knock *wire.Knock) error {
	id := t.cfg.Identity
	if ruling := id.Judge(knock.Grant, t.bans, time.Now()); ruling != wire.Accepted {
		return errors.Join(rejection(ruling), c.say(&wire.Judgement{Ruling: ruling}))
	}
	role := roleOf(knock)
	var gap wire.Vacancy
	if role == ring.Member {
		var err error
		if gap, err = t.handler.Vacancy(ctx); err != nil {
			return c.say(&wire.Judgement{Ruling: wire.NotNow})
		}
	}
	if err := c.say(&gap); err != nil {
		return err
	}
	claim, err := expect[*wire.Claim](c)
	if err != nil {
		return err
	}
	admission := id.Admit(claim.Key, role, knock.Grant.Serial)
	admission.Contacts = t.contacts(wire.MaxContacts / 2)
	t.log.Info("admitted a peer", "peer", claim.Key.ID(), "role", role, "from", ipOf(c.raw.RemoteAddr()))
	return c.say(admission)
}

func roleOf(knock *wire.Knock) ring.Role {
	if knock.Guest && knock.Grant.Role == ring.Member {
		return ring.Guest
	}
	return knock.Grant.Role
}

// JoinConfig says how to join a ring for the first time.
type JoinConfig struct {
	Ticket trust.Ticket
	// Dir receives the addresses of some members.
	Dir    string
	Guest  bool
	MDNS   bool
	Dial   Dialer
	Logger *slog.Logger
}

// Join trades a ticket for an identity. It tries until a member answers, so a
// joiner may start before the ring does.
func Join(ctx context.Context, cfg JoinConfig) (*trust.Identity, error) {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	u, err := newUpgrader(trust.NewKey(), cfg.Dial)
	if err != nil {
		return nil, err
	}
	multiaddrs := TicketAddresses(cfg.Ticket)
	var warned time.Time
	var cause error
	for pause := 25 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		id, err := cfg.try(ctx, u, multiaddrs)
		if err != nil && cfg.MDNS && !final(err) {
			for _, found := range browse(ctx, cfg.Ticket.Ring, 1) {
				id, err = cfg.try(ctx, u, found.multiaddrs)
			}
		}
		if err == nil || final(err) {
			return id, err
		}
		if ctx.Err() == nil || cause == nil {
			cause = errors.New(strings.ReplaceAll(err.Error(), "\n", "; "))
		}
		if !sleep(ctx, pause) {
			return nil, fmt.Errorf("no member of the ring has admitted this peer (%w): %w", cause, ctx.Err())
		}
		if time.Since(warned) > 30*time.Second {
			warned = time.Now()
			cfg.Logger.Warn("waiting for the ring; check that a member runs at one of the ticket's addresses, and that no firewall is in the way", "err", cause)
		}
		// The member that failed may do so again.
		if len(multiaddrs) > 1 {
			multiaddrs = append(multiaddrs[1:], multiaddrs[0])
		}
	}
}

// TicketAddresses returns the text of a ticket's multiaddrs.
func TicketAddresses(t trust.Ticket) (multiaddrs []string) {
	for _, m := range t.Multiaddrs {
		multiaddrs = append(multiaddrs, m.String())
	}
	return multiaddrs
}

// final reports whether trying again cannot help.
func final(err error) bool {
	return errors.Is(err, trust.ErrTicket) || errors.As(err, new(versionError))
}

func (cfg *JoinConfig) try(ctx context.Context, u *upgrader, multiaddrs []string) (*trust.Identity, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout+handshakeTimeout)
	defer cancel()
	c, err := race(ctx, multiaddrs, func(ctx context.Context, multiaddr string) (*connection, error) {
		c, err := u.connect(ctx, multiaddr, forLink)
		if err != nil {
			return nil, err
		}
		// The ticket is a secret, which only a proven member may see.
		if c.hello, err = expect[*wire.Hello](c); err == nil {
			err = cfg.checkMember(c)
		}
		if err != nil {
			c.close()
			return nil, err
		}
		return c, nil
	})
	if err != nil {
		return nil, cfg.judgeFailures(err)
	}
	defer c.close()
	id, err := cfg.knock(ctx, c)
	switch {
	case errors.Is(err, refusal(wire.TicketExpired)):
		when := time.Unix(cfg.Ticket.Grant.Expires, 0).UTC().Format(time.DateTime)
		return nil, fmt.Errorf("%w: it expired at %s UTC; run `peer invite` on a member for a new one", trust.ErrTicket, when)
	case errors.Is(err, refusal(wire.TicketRevoked)):
		return nil, fmt.Errorf("%w: it was revoked; run `peer invite` on a member for a new one", trust.ErrTicket)
	case errors.Is(err, refusal(wire.Forged)):
		return nil, fmt.Errorf("%w: the ring did not issue it; run `peer invite` on a member for a new one", trust.ErrTicket)
	}
	return id, err
}

func (cfg *JoinConfig) checkMember(c *connection) error {
	switch h := c.hello; {
	case h.Ring.ID() != cfg.Ticket.Ring:
		return rejection(wire.OtherRing)
	case h.Credential.Role != ring.Member || !trust.Vouches(h.Ring, c.ID, h.Credential):
		return rejection(wire.Forged)
	}
	return nil
}

// judgeFailures gives up on a ticket only if all its addresses lead to another
// ring. One alone proves nothing: it may be a loopback address, here meaning
// another machine's.
func (cfg *JoinConfig) judgeFailures(err error) error {
	each, ok := err.(interface{ Unwrap() []error })
	otherCause := func(e error) bool { return !errors.Is(e, rejection(wire.OtherRing)) }
	if !ok || cfg.MDNS || slices.ContainsFunc(each.Unwrap(), otherCause) {
		return err
	}
	return fmt.Errorf("%w: it is for ring %s, but another ring answers at its addresses; run `peer invite` on a member of the ring that you mean to join",
		trust.ErrTicket, cfg.Ticket.Ring.Short())
}

func (cfg *JoinConfig) knock(ctx context.Context, c *connection) (*trust.Identity, error) {
	knock := &wire.Knock{Grant: cfg.Ticket.Grant, Guest: cfg.Guest}
	if err := c.say(knock); err != nil {
		return nil, err
	}
	gap, err := expect[*wire.Vacancy](c)
	if err != nil {
		return nil, err
	}
	key := trust.NewKey()
	if roleOf(knock) == ring.Member {
		key = trust.Mine(ctx, *gap)
	}
	if err := c.say(&wire.Claim{Key: key.Public()}); err != nil {
		return nil, err
	}
	admission, err := expect[*wire.Admission](c)
	if err != nil {
		return nil, err
	}
	id, sound := trust.Admitted(key, c.hello.Ring, admission)
	if !sound {
		return nil, errors.New("the member's admission does not verify")
	}
	b := openBook(cfg.Dir, cfg.Logger)
	for _, a := range slices.Backward(admission.Contacts) {
		b.learn(&a, false)
	}
	return id, b.save()
}
