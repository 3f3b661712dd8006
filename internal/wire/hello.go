package wire

import (
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
)

// Versions is a range of wire versions. Two peers speak the latest that both know.
type Versions struct{ Oldest, Latest uint64 }

// Spoken is the range of this release. Raise Latest when an older peer would
// misread a message, and keep sending the older form on links that agreed on
// less. A new kind of message needs no new version: see Opaque.
var Spoken = Versions{Oldest: 2, Latest: 2}

// Agree returns the version that two peers speak, if there is one.
func (v Versions) Agree(other Versions) (version uint64, ok bool) {
	version = min(v.Latest, other.Latest)
	return version, version >= max(v.Oldest, other.Oldest)
}

// Opaque is a message of a kind that only a later release knows. It keeps its
// bytes, so that a route or a broadcast can carry it through this peer.
type Opaque struct {
	Tag  uint8
	Body []byte
}

// Code implements codec.Coder. A message ends its frame, so Body is all that is left.
func (m *Opaque) Code(c *codec.Codec) {
	if c.Reading() {
		m.Body, c.Buf = c.Buf, nil
	} else {
		c.Buf = append(c.Buf, m.Body...)
	}
}

// Hello opens every link, from both sides. Peers read it before they have agreed
// on a version, so its fields are tagged as in protobuf, and unknown ones are skipped.
type Hello struct {
	Versions   Versions
	Ring       PublicKey
	Credential Credential
	// Boot is drawn at each start. It tells a restart from a second copy.
	Boot uint64
	// Machine is a digest of the host's name.
	Machine uint64
	// Bans is a digest of the sender's bans.
	Bans uint64
	// Address is nil for a guest, which does not listen.
	Address *Address
	// Clock is the sender's, in seconds since 1970. It only serves to explain errors.
	Clock int64
	// Binding is nil if the connection has proved the peer's own key.
	Binding *Binding
	// Observed is the multiaddr from which the sender sees the receiver's packets come.
	Observed string
	// Relays says that the sender relays for its ring.
	Relays bool
	// Epochs has the sender's heads and its pass, and no secret.
	Epochs Epochs
}

// Binding lets a peer run on a libp2p Host that has another key.
type Binding struct {
	Key PublicKey
	// Signature is Key's, over the IDs of the Hosts at both ends.
	Signature Signature
}

// Code implements codec.Coder.
func (m *Binding) Code(c *codec.Codec) {
	codeArray(c, m.Key[:])
	codeArray(c, m.Signature[:])
}

// Code implements codec.Coder.
func (m *Hello) Code(c *codec.Codec) { field.Code(c, m) }

// Fields implements field.Lister.
func (m *Hello) Fields(c *codec.Codec) {
	field.Uint(c, 1, &m.Versions.Oldest)
	field.Uint(c, 2, &m.Versions.Latest)
	field.Packed(c, 3, func() { codeArray(c, m.Ring[:]) })
	field.Packed(c, 4, func() { m.Credential.Code(c) })
	field.Fixed(c, 5, &m.Boot)
	field.Fixed(c, 6, &m.Machine)
	field.Fixed(c, 7, &m.Bans)
	field.Packed(c, 8, func() { codec.Optional(c, &m.Address) })
	field.Int(c, 9, &m.Clock)
	field.Packed(c, 10, func() { codec.Optional(c, &m.Binding) })
	field.String(c, 11, &m.Observed)
	field.Bool(c, 12, &m.Relays)
	field.Packed(c, 13, func() { m.Epochs.Code(c) })
}
