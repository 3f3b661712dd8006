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
}

// A ticket has only letters and digits, so that a double click selects it and
// no shell or URL changes it. The digit after the name is its format.
const (
	ticketName   = "kringle"
	ticketPrefix = ticketName + "1"
)

var ticketAlphabet = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// Issue makes a ticket with no addresses yet. Only a member may call it.
func (id *Identity) Issue(role ring.Role, expires time.Time) Ticket {
	// Rounding up keeps a ticket for a second from being born expired.
	g := wire.Grant{Serial: Random(), Role: role, Expires: expires.Add(time.Second - 1).Unix()}
	g.Seal = id.seal(g)
	return Ticket{Ring: id.Ring.ID(), Grant: g}
}

func (id *Identity) seal(g wire.Grant) [16]byte {
	g.Seal = [16]byte{}
	mac := hmac.New(sha256.New, id.secret.seed())
	mac.Write(codec.Append([]byte("kringle ticket "), &g))
	return [16]byte(mac.Sum(nil))
}

// Judge says whether a grant admits a peer now. Only a member may call it.
func (id *Identity) Judge(g wire.Grant, bans *Bans, now time.Time) wire.Ruling {
	want := id.seal(g)
	switch {
	case !hmac.Equal(want[:], g.Seal[:]):
		return wire.Forged
	case bans.Has(TicketBan(wire.BanTicket, g.Serial)):
		return wire.TicketRevoked
	case now.Unix() >= g.Expires:
		return wire.TicketExpired
	}
	return wire.Accepted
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
