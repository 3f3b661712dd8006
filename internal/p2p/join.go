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

	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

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
	visitor, err := newVisitor(cfg.Dial, nil)
	if err != nil {
		return nil, err
	}
	multiaddrs := TicketAddresses(cfg.Ticket)
	var warned time.Time
	var cause error
	for pause := 25 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		id, err := cfg.try(ctx, visitor, multiaddrs)
		if err != nil && cfg.MDNS && !final(err) {
			for _, found := range browse(ctx, cfg.Ticket.Ring, 1) {
				id, err = cfg.try(ctx, visitor, found.multiaddrs)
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

func (cfg *JoinConfig) try(ctx context.Context, visitor *tcpTransport, multiaddrs []string) (*trust.Identity, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout+handshakeTimeout)
	defer cancel()
	// The ticket is a secret, which only a proven member may see.
	c, err := visitor.find(ctx, multiaddrs, func(c *connection) error {
		return cmp.Or(c.isMemberOf(cfg.Ticket.Ring), cfg.checkEpoch(c), cfg.checkExpiry(c))
	})
	if err != nil {
		return nil, cfg.judgeFailures(err)
	}
	defer c.close()
	id, err := cfg.knock(ctx, c)
	switch {
	case errors.Is(err, refusal(wire.TicketExpired)):
		return nil, cfg.expired(c)
	case errors.Is(err, refusal(wire.TicketRevoked)):
		return nil, fmt.Errorf("%w: it was revoked; run `peer invite` on a member for a new one", trust.ErrTicket)
	case errors.Is(err, refusal(wire.Forged)):
		return nil, fmt.Errorf("%w: the ring did not issue it; run `peer invite` on a member for a new one", trust.ErrTicket)
	}
	return id, err
}

// checkEpoch accepts a member of the epoch that the ticket is from.
func (cfg *JoinConfig) checkEpoch(c *connection) error {
	heads := c.hello.Epochs.Heads
	if len(heads) == 0 && cfg.Ticket.Epoch == cfg.Ticket.Ring {
		return nil
	}
	for _, head := range heads {
		switch {
		case !trust.Authentic(&head, c.hello.Ring):
		case head.Key.ID() == cfg.Ticket.Epoch && trust.Admits(&head, c.peer(), c.hello.Epochs.Pass):
			if len(heads) == 1 {
				return nil
			}
			return errTicketEnded
		case slices.ContainsFunc(head.Past, func(old wire.Endorsement) bool { return old.Key.ID() == cfg.Ticket.Epoch }):
			return errTicketEnded
		}
	}
	return errors.New("it was evicted, or has not heard of the last eviction")
}

var errTicketEnded = expiredError{fmt.Errorf("%w: a member was evicted since it was made, which ends all tickets; run `peer invite` on a member for a new one", trust.ErrTicket)}

// checkExpiry passes over a member that would refuse the ticket, for its clock
// may be wrong and another's right.
func (cfg *JoinConfig) checkExpiry(c *connection) error {
	if c.hello.Clock >= cfg.Ticket.Grant.Expires {
		return cfg.expired(c)
	}
	return nil
}

func (cfg *JoinConfig) expired(c *connection) error {
	show := func(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.DateTime) }
	return expiredError{fmt.Errorf("%w: it expired at %s UTC, and the clock of member %s says %s; run `peer invite` on a member for a new one, or set that clock",
		trust.ErrTicket, show(cfg.Ticket.Grant.Expires), c.ID.Short(), show(c.hello.Clock))}
}

type expiredError struct{ error }

func (e expiredError) Unwrap() error { return e.error }

// judgeFailures gives up on a ticket only if all its addresses lead to another
// ring. One alone proves nothing: it may be a loopback address, here meaning
// another machine's.
func (cfg *JoinConfig) judgeFailures(err error) error {
	if expired := (expiredError{}); errors.As(err, &expired) {
		return expired
	}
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
	_, err := expect[*wire.Judgement](c)
	if err != nil {
		return nil, err
	}
	key := trust.NewKey()
	if roleOf(knock) == ring.Member {
		if key, err = offerKeys(c); err != nil {
			return nil, err
		}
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
	given, err := expect[*wire.Epochs](c)
	if err != nil {
		return nil, err
	}
	epochs, err := trust.OpenEpochs(cfg.Dir, id)
	if err != nil {
		return nil, err
	}
	if err := epochs.Begin(given); err != nil {
		return nil, err
	}
	b := openBook(cfg.Dir, cfg.Logger)
	for _, a := range slices.Backward(admission.Contacts) {
		b.learn(&a, false)
	}
	return id, b.save()
}
