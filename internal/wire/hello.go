package wire

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kringle/kringle/internal/codec"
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

// The fields of a Hello. A number is never given a new meaning.
const (
	helloOldest protowire.Number = iota + 1
	helloLatest
	helloRing
	helloCredential
	helloBoot
	helloMachine
	helloBans
	helloAddress
	helloClock
	helloBinding
)

// Code implements codec.Coder.
func (m *Hello) Code(c *codec.Codec) {
	if !c.Reading() {
		c.Buf = m.appendFields(c.Buf)
		return
	}
	for len(c.Buf) > 0 {
		number, kind, size := protowire.ConsumeField(c.Buf)
		if size < 0 {
			c.Require(false)
			return
		}
		_, _, tagSize := protowire.ConsumeTag(c.Buf)
		value := c.Buf[tagSize:size]
		c.Buf = c.Buf[size:]
		switch kind {
		case protowire.VarintType:
			x, _ := protowire.ConsumeVarint(value)
			m.setNumber(number, x)
		case protowire.BytesType:
			b, _ := protowire.ConsumeBytes(value)
			c.Require(m.setBytes(number, b) == nil)
		}
	}
}

func (m *Hello) appendFields(b []byte) []byte {
	number := func(field protowire.Number, x uint64) {
		b = protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), x)
	}
	bytes := func(field protowire.Number, data []byte) {
		b = protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), data)
	}
	number(helloOldest, m.Versions.Oldest)
	number(helloLatest, m.Versions.Latest)
	bytes(helloRing, m.Ring[:])
	bytes(helloCredential, codec.Append(nil, &m.Credential))
	number(helloBoot, m.Boot)
	number(helloMachine, m.Machine)
	number(helloBans, m.Bans)
	if m.Address != nil {
		bytes(helloAddress, codec.Append(nil, m.Address))
	}
	number(helloClock, protowire.EncodeZigZag(m.Clock))
	if m.Binding != nil {
		bytes(helloBinding, codec.Append(nil, m.Binding))
	}
	return b
}

func (m *Hello) setNumber(field protowire.Number, x uint64) {
	switch field {
	case helloOldest:
		m.Versions.Oldest = x
	case helloLatest:
		m.Versions.Latest = x
	case helloBoot:
		m.Boot = x
	case helloMachine:
		m.Machine = x
	case helloBans:
		m.Bans = x
	case helloClock:
		m.Clock = protowire.DecodeZigZag(x)
	}
}

func (m *Hello) setBytes(field protowire.Number, b []byte) error {
	switch field {
	case helloRing:
		if len(b) != len(m.Ring) {
			return codec.ErrMalformed
		}
		m.Ring = PublicKey(b)
	case helloCredential:
		return codec.Decode(b, &m.Credential)
	case helloAddress:
		m.Address = new(Address)
		return codec.Decode(b, m.Address)
	case helloBinding:
		m.Binding = new(Binding)
		return codec.Decode(b, m.Binding)
	}
	return nil
}
