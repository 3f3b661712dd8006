package trust

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"
	"unicode"

	ma "github.com/multiformats/go-multiaddr"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// ErrTicket is the cause of every refusal of a ticket.
var ErrTicket = errors.New("bad ticket")

// Ticket is the right to join a ring, and some addresses of its members.
type Ticket struct {
	Ring       guid.ID
	Grant      wire.Grant
	Multiaddrs []ma.Multiaddr
	// Epoch is the ID of the key that sealed it, which is Ring until a member is
	// evicted. By it, a joiner tells members from one that was evicted.
	Epoch guid.ID
}

// A ticket has only letters and digits, so that a double click selects it and
// no shell or URL changes it. The digit after the name is its format.
const (
	ticketName   = "kringle"
	ticketPrefix = ticketName + "1"
)

var ticketAlphabet = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// Issue makes a ticket that lasts until the next epoch at most. Only a member may call it.
func (e *Epochs) Issue(role ring.Role, expires time.Time) (Ticket, error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	key := e.current()
	if key == nil {
		return Ticket{}, ErrNoKey
	}
	// Rounding up keeps a ticket for a second from being born expired.
	g := wire.Grant{Serial: Random(), Role: role, Expires: expires.Add(time.Second - 1).Unix()}
	g.Seal = key.seal(g)
	return Ticket{Ring: e.id.Ring.ID(), Grant: g, Epoch: key.Public().ID()}, nil
}

func (k Key) seal(g wire.Grant) [16]byte {
	g.Seal = [16]byte{}
	mac := hmac.New(sha256.New, k.seed())
	mac.Write(codec.Append([]byte("kringle ticket "), &g))
	return [16]byte(mac.Sum(nil))
}

// Judge says whether a grant admits a peer now. Only a member may call it.
func (e *Epochs) Judge(g wire.Grant, bans *Bans, now time.Time) wire.Ruling {
	e.mu.RLock()
	defer e.mu.RUnlock()
	switch {
	case e.current() == nil:
		return wire.NotNow
	case !e.sealed(g):
		return wire.Forged
	case bans.Has(TicketBan(wire.BanTicket, g.Serial)):
		return wire.TicketRevoked
	case now.Unix() >= g.Expires:
		return wire.TicketExpired
	}
	return wire.Accepted
}

func (e *Epochs) sealed(g wire.Grant) bool {
	key := e.current()
	want := key.seal(g)
	return key != nil && hmac.Equal(want[:], g.Seal[:])
}

// Welcome returns what a joiner must know of the epochs. It returns nil if one has
// started since the grant was judged, whose key is not for that grant's holder.
func (e *Epochs) Welcome(g wire.Grant, joiner Peer) *wire.Epochs {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if !e.sealed(g) {
		return nil
	}
	given := e.share(joiner)
	if len(given.Heads) > 0 {
		pass := e.current().sign(joiner.passText())
		given.Pass = pass[:]
	}
	return given
}

// Code implements codec.Coder.
func (t *Ticket) Code(c *codec.Codec) {
	c.ID(&t.Ring)
	t.Grant.Code(c)
	codec.Slice(c, &t.Multiaddrs, wire.MaxAddresses, func(c *codec.Codec, m *ma.Multiaddr) {
		b := m.Bytes()
		if c.Bytes(&b); c.Reading() {
			var err error
			*m, err = ma.NewMultiaddrBytes(b)
			c.Require(err == nil)
		}
	})
	if c.Reading() {
		t.Epoch = t.Ring
	}
	if c.Reading() && len(c.Buf) > 0 || !c.Reading() && t.Epoch != t.Ring {
		c.ID(&t.Epoch)
	}
}

// Text returns the ticket as one line. It is a secret.
func (t Ticket) Text() string {
	body := codec.Append(nil, &t)
	body = binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body))
	return ticketPrefix + ticketAlphabet.EncodeToString(body)
}

// ParseTicket reads a ticket as people paste it: in either case, quoted, or
// wrapped over lines. Its errors never repeat the text.
func ParseTicket(text string) (Ticket, error) {
	text = strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, text)
	_, encoded, found := strings.Cut(text, ticketPrefix)
	switch {
	case !found && strings.HasPrefix(text, ticketName) && strings.IndexAny(text, "23456789") == len(ticketName):
		return Ticket{}, fmt.Errorf("%w: it is damaged, or from a newer version; copy it again, or upgrade this peer", ErrTicket)
	case !found:
		return Ticket{}, fmt.Errorf("%w: a ticket starts with %q; run `peer invite` on a member, and copy the whole line", ErrTicket, ticketPrefix)
	}
	var t Ticket
	data, err := ticketAlphabet.DecodeString(encoded)
	n := len(data) - crc32.Size
	// The last letter has spare bits, which decoding alone would not check.
	if err != nil || n < 0 || ticketAlphabet.EncodeToString(data) != encoded ||
		crc32.ChecksumIEEE(data[:n]) != binary.BigEndian.Uint32(data[n:]) || codec.Decode(data[:n], &t) != nil {
		return Ticket{}, fmt.Errorf("%w: it is damaged or cut short; copy the whole line that `peer invite` printed", ErrTicket)
	}
	return t, nil
}
