// Package field codes tagged fields, in protobuf's wire format. A later release may
// add fields, which an earlier one skips; a field that is left out reads as zero.
//
// A type lists its fields once, in ascending order of their numbers, and a number is
// never given a new meaning.
package field

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
)

// Number is a field's tag.
type Number = protowire.Number

// present writes the tag of a field that is set, or reads up to the value of one that
// is there. It reports whether the value is to be coded next.
func present(c *codec.Codec, n Number, kind protowire.Type, set bool) bool {
	if !c.Reading() {
		if set {
			c.Buf = protowire.AppendTag(c.Buf, n, kind)
		}
		return set
	}
	for len(c.Buf) > 0 {
		found, foundKind, size := nextTag(c)
		if size < 0 || found > n || foundKind == protowire.EndGroupType {
			return false
		}
		c.Buf = c.Buf[size:]
		if found == n {
			c.Require(foundKind == kind)
			return foundKind == kind
		}
		skip(c, found, foundKind)
	}
	return false
}

// nextTag returns a negative size if the input holds no tag.
func nextTag(c *codec.Codec) (n Number, kind protowire.Type, size int) {
	if len(c.Buf) > 0 && c.Buf[0] < 0x80 {
		return Number(c.Buf[0] >> 3), protowire.Type(c.Buf[0] & 7), 1
	}
	return protowire.ConsumeTag(c.Buf)
}

// skip passes over the value of a field that this release does not know.
func skip(c *codec.Codec, n Number, kind protowire.Type) {
	size := protowire.ConsumeFieldValue(n, kind, c.Buf)
	if size >= 0 {
		c.Buf = c.Buf[size:]
	}
	c.Require(size >= 0 && !c.Exact())
}

// Uint codes an unsigned integer.
func Uint[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *codec.Codec, n Number, v *T) {
	if present(c, n, protowire.VarintType, *v != 0) {
		codec.Uint(c, v)
	}
}

// Int codes a signed integer.
func Int[T ~int | ~int32 | ~int64](c *codec.Codec, n Number, v *T) {
	if present(c, n, protowire.VarintType, *v != 0) {
		codec.Int(c, v)
	}
}

// Bool codes a boolean.
func Bool(c *codec.Codec, n Number, v *bool) {
	if present(c, n, protowire.VarintType, *v) {
		c.Flags(v)
	}
}

// Fixed codes eight bytes, which suits random numbers.
func Fixed(c *codec.Codec, n Number, v *uint64) {
	if present(c, n, protowire.Fixed64Type, *v != 0) {
		c.Fixed(v)
	}
}

// Bytes codes a byte slice without copying it on reading.
func Bytes(c *codec.Codec, n Number, v *[]byte) {
	if present(c, n, protowire.BytesType, len(*v) > 0) {
		c.Bytes(v)
	}
}

// String codes a string of any bytes.
func String(c *codec.Codec, n Number, v *string) {
	if present(c, n, protowire.BytesType, *v != "") {
		c.String(v)
	}
}

// ID codes a GUID that nobody needs to dial.
func ID(c *codec.Codec, n Number, v *guid.ID) {
	if c.Reading() || !v.IsZero() {
		Packed(c, n, func() { c.ID(v) })
	}
}

// Peer codes the GUID of a peer that the receiver may want to reach.
func Peer(c *codec.Codec, n Number, v *guid.ID) {
	if c.Reading() || !v.IsZero() {
		Packed(c, n, func() { c.Peer(v) })
	}
}

// lengthSize is the room for a Packed field's length, which is known only afterwards.
const lengthSize = 4

// Packed makes one field of what code codes by place, without tags.
func Packed(c *codec.Codec, n Number, code func()) {
	if !present(c, n, protowire.BytesType, true) {
		return
	}
	if c.Reading() {
		var inner []byte
		c.Bytes(&inner)
		rest := c.Buf
		c.Buf = inner
		code()
		c.Require(len(c.Buf) == 0)
		c.Buf = rest
		return
	}
	at := len(c.Buf)
	c.Buf = append(c.Buf, make([]byte, lengthSize)...)
	before := c.Written()
	code()
	size := c.Written() - before
	if size < 0x80 {
		c.Buf[at] = byte(size)
		c.Buf = append(c.Buf[:at+1], c.Buf[at+lengthSize:]...)
		return
	}
	// A varint may be longer than it needs to be. Nothing moves, because the places of
	// diverted bytes are already noted.
	copy(c.Buf[at:], []byte{byte(size) | 0x80, byte(size>>7) | 0x80, byte(size>>14) | 0x80, byte(size >> 21)})
}
