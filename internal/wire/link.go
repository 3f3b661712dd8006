package wire

import (
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/ring"
)

func init() {
	register[Hello](1)
	register[Judgement](2)
	register[Address](3)
	register[Via](4)
	register[Seek](5)
	register[Pulse](6)
	register[Hangup](7)
	register[Bans](8)
	register[Knock](9)
	register[Claim](11)
	register[Admission](12)
	register[Name](14)
}

// Limits of the messages between links.
const (
	MaxAddresses = 16
	MaxContacts  = 32
	MaxBans      = 100_000
)

// PublicKey is an Ed25519 public key.
type PublicKey [32]byte

// ID returns the GUID of the peer or ring that has this key.
func (k PublicKey) ID() guid.ID { return guid.Of(k[:]) }

// Signature is an Ed25519 signature.
type Signature [64]byte

func codeArray(c *codec.Codec, array []byte) {
	b := array
	c.Bytes(&b)
	if c.Reading() {
		c.Require(len(b) == len(array))
		copy(array, b)
	}
}

func codeRole(c *codec.Codec, r *ring.Role) {
	codec.Uint(c, r)
	c.Require(r.Valid())
}

// Credential is the ring's word that one peer has a role. It names no peer,
// because it is checked against the key that the connection has proved.
type Credential struct {
	Role ring.Role
	// Ticket is the serial of the ticket that admitted the peer.
	Ticket    uint64
	Signature Signature
}

// Code implements codec.Coder.
func (m *Credential) Code(c *codec.Codec) {
	codeRole(c, &m.Role)
	c.Fixed(&m.Ticket)
	codeArray(c, m.Signature[:])
}

// Ruling is a peer's answer to a Hello or a Knock.
type Ruling uint8

// The rulings.
const (
	Accepted Ruling = iota
	OtherRing
	Forged
	ShutOut
	SecondCopy
	TicketExpired
	TicketRevoked
	// NotNow asks to try again: the peer is full, or not ready to admit.
	NotNow
)

// Judgement carries a Ruling. On an open link it says why the link ends.
type Judgement struct{ Ruling Ruling }

// Code implements codec.Coder.
func (m *Judgement) Code(c *codec.Codec) { codec.Uint(c, &m.Ruling) }

// Address is a member's signed word on where it listens.
type Address struct {
	Key PublicKey
	// Serial is greater in a later record.
	Serial     uint64
	Multiaddrs []string
	Signature  Signature
}

// Code implements codec.Coder.
func (m *Address) Code(c *codec.Codec) {
	codeArray(c, m.Key[:])
	codec.Uint(c, &m.Serial)
	codec.Slice(c, &m.Multiaddrs, MaxAddresses, (*codec.Codec).String)
	codeArray(c, m.Signature[:])
}

// Via goes ahead of a message that names a guest: the sender knows the way to it.
type Via struct{ Guest guid.ID }

// Code implements codec.Coder.
func (m *Via) Code(c *codec.Codec) { c.ID(&m.Guest) }

// Seek asks for an address of Target that is later than Serial. If Target is a
// guest, Seek travels on to it, and it dials Seeker.
type Seek struct {
	Target, Seeker guid.ID
	Serial         uint64
	Hops           uint8
}

// Code implements codec.Coder.
func (m *Seek) Code(c *codec.Codec) {
	c.ID(&m.Target)
	c.Peer(&m.Seeker)
	codec.Uint(c, &m.Serial)
	codec.Uint(c, &m.Hops)
}

// Pulse shows that a link works.
type Pulse struct {
	// Answer asks for a Pulse back, which has Echo set.
	Answer, Echo bool
}

// Code implements codec.Coder.
func (m *Pulse) Code(c *codec.Codec) { c.Flags(&m.Answer, &m.Echo) }

// Name is what people call the sender.
type Name struct{ Text string }

// Code implements codec.Coder.
func (m *Name) Code(c *codec.Codec) { c.String(&m.Text) }

// Hangup ends an idle link, and is no reason to suspect its sender.
type Hangup struct{}

// Code implements codec.Coder.
func (*Hangup) Code(*codec.Codec) {}

// BanKind says what a Ban shuts out.
type BanKind uint8

// The kinds of Ban.
const (
	BanPeer BanKind = iota
	// BanTicket stops a ticket from admitting more peers.
	BanTicket
	// BanGuests shuts out the guests that a ticket admitted.
	BanGuests
	// BanLeaver is a peer's ban of itself, when it leaves for good.
	BanLeaver
)

// Ban is one eviction or revocation. None is ever lifted.
type Ban struct {
	Kind BanKind
	// Subject is a peer, or has a ticket's serial as its low half.
	Subject guid.ID
}

// OfPeer reports whether the subject is a peer.
func (m Ban) OfPeer() bool { return m.Kind == BanPeer || m.Kind == BanLeaver }

// Code implements codec.Coder.
func (m *Ban) Code(c *codec.Codec) {
	codec.Uint(c, &m.Kind)
	c.ID(&m.Subject)
}

// Bans adds to the receiver's bans.
type Bans struct{ List []Ban }

// Code implements codec.Coder.
func (m *Bans) Code(c *codec.Codec) { codec.List(c, &m.List, MaxBans) }

// Grant is the secret part of a ticket.
type Grant struct {
	Serial uint64
	Role   ring.Role
	// Expires is in seconds since 1970.
	Expires int64
	// Seal authenticates the other fields to any member.
	Seal [16]byte
}

// Code implements codec.Coder.
func (m *Grant) Code(c *codec.Codec) {
	c.Fixed(&m.Serial)
	codeRole(c, &m.Role)
	codec.Int(c, &m.Expires)
	codeArray(c, m.Seal[:])
}

// Knock takes the place of a joiner's Hello, once it has checked the member's.
type Knock struct {
	Grant Grant
	// Guest asks for no more than a guest's role.
	Guest bool
}

// Code implements codec.Coder.
func (m *Knock) Code(c *codec.Codec) {
	m.Grant.Code(c)
	c.Flags(&m.Guest)
}

// Claim names the key that the joiner has chosen.
type Claim struct{ Key PublicKey }

// Code implements codec.Coder.
func (m *Claim) Code(c *codec.Codec) { codeArray(c, m.Key[:]) }

// Admission answers a Claim with all that a new peer must know.
type Admission struct {
	Credential Credential
	// Secret is the seed of the ring's key. Guests do not get it.
	Secret   []byte
	Replicas int
	// Contacts starts with the admitting member.
	Contacts []Address
}

// Code implements codec.Coder.
func (m *Admission) Code(c *codec.Codec) {
	m.Credential.Code(c)
	c.Bytes(&m.Secret)
	codec.Int(c, &m.Replicas)
	codec.List(c, &m.Contacts, MaxContacts)
}
