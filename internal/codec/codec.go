// Package codec is the binary encoding of messages and stored records. A type
// lists its fields once, in a Code method that both writes and reads them.
//
// Here a field is known by its place, so the list can never change. What later
// releases may extend uses the tagged fields of package field.
package codec

import (
	"encoding/binary"
	"errors"

	"github.com/kringle/kringle/guid"
)

// ErrMalformed reports bytes that are not the encoding of the expected type.
var ErrMalformed = errors.New("malformed encoding")

// Coder is a type that lists its fields. While writing, Code changes nothing.
type Coder interface{ Code(c *Codec) }

// Codec writes fields to Buf, or reads them from it. The zero value writes.
type Codec struct {
	// Buf is the output so far, or the input that is left.
	Buf []byte
	// OnPeer, if set, sees each peer that is written, so that a link can send
	// its address ahead.
	OnPeer func(guid.ID)
	// Divert, if set, may take over a byte slice that is written. The slice is then
	// not copied, and belongs after what Buf holds so far.
	Divert func([]byte) bool

	reading, exact, failed bool
	// diverted counts the bytes that Divert has taken.
	diverted int
}

// Append appends the encoding of v to buf.
func Append(buf []byte, v Coder) []byte {
	c := Codec{Buf: buf}
	v.Code(&c)
	return c.Buf
}

// Decode fills v from all of data. Byte slices in v point into data.
func Decode(data []byte, v Coder) error { return decode(&Codec{Buf: data, reading: true}, v) }

// DecodeExact is Decode, but a tagged field that v does not list is an error. It is
// for data that must be understood whole or not at all.
func DecodeExact(data []byte, v Coder) error {
	return decode(&Codec{Buf: data, reading: true, exact: true}, v)
}

func decode(c *Codec, v Coder) error {
	v.Code(c)
	if c.failed || len(c.Buf) > 0 {
		return ErrMalformed
	}
	return nil
}

// Reading reports whether fields are being filled.
func (c *Codec) Reading() bool { return c.reading }

// Exact reports whether unknown fields fail the read.
func (c *Codec) Exact() bool { return c.exact }

// Written counts the bytes written so far, with those that Divert has taken.
func (c *Codec) Written() int { return len(c.Buf) + c.diverted }

// Require fails the read unless ok holds. It does nothing while writing.
func (c *Codec) Require(ok bool) {
	if !ok && c.reading {
		c.failed, c.Buf = true, nil
	}
}

func (c *Codec) take(n uint64) []byte {
	if c.Require(n <= uint64(len(c.Buf))); c.failed {
		return nil
	}
	b := c.Buf[:n:n]
	c.Buf = c.Buf[n:]
	return b
}

// Uint codes an unsigned integer in as few bytes as it needs.
func Uint[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *Codec, v *T) {
	if !c.reading {
		c.Buf = binary.AppendUvarint(c.Buf, uint64(*v))
		return
	}
	x, n := binary.Uvarint(c.Buf)
	if c.Require(n > 0 && uint64(T(x)) == x); !c.failed {
		*v, c.Buf = T(x), c.Buf[n:]
	}
}

// Int codes a signed integer in as few bytes as it needs.
func Int[T ~int | ~int32 | ~int64](c *Codec, v *T) {
	if !c.reading {
		c.Buf = binary.AppendVarint(c.Buf, int64(*v))
		return
	}
	x, n := binary.Varint(c.Buf)
	if c.Require(n > 0 && int64(T(x)) == x); !c.failed {
		*v, c.Buf = T(x), c.Buf[n:]
	}
}

// Fixed codes eight bytes, which suits random numbers.
func (c *Codec) Fixed(v *uint64) {
	if !c.reading {
		c.Buf = binary.BigEndian.AppendUint64(c.Buf, *v)
	} else if b := c.take(8); b != nil {
		*v = binary.BigEndian.Uint64(b)
	}
}

// Flags codes up to 64 booleans as one integer.
func (c *Codec) Flags(flags ...*bool) {
	var set uint64
	for i, f := range flags {
		if *f {
			set |= 1 << i
		}
	}
	Uint(c, &set)
	if c.reading {
		c.Require(set>>len(flags) == 0)
		for i, f := range flags {
			*f = set>>i&1 == 1
		}
	}
}

// Bytes codes a byte slice without copying it on reading. Empty reads as nil.
func (c *Codec) Bytes(v *[]byte) {
	n := uint64(len(*v))
	Uint(c, &n)
	switch {
	case !c.reading:
		if c.Divert != nil && c.Divert(*v) {
			c.diverted += len(*v)
		} else {
			c.Buf = append(c.Buf, *v...)
		}
	case n == 0:
		*v = nil
	default:
		*v = c.take(n)
	}
}

// String codes a string of any bytes.
func (c *Codec) String(v *string) {
	n := uint64(len(*v))
	Uint(c, &n)
	if c.reading {
		*v = string(c.take(n))
	} else {
		c.Buf = append(c.Buf, *v...)
	}
}

// ID codes a GUID that nobody needs to dial.
func (c *Codec) ID(v *guid.ID) {
	c.Fixed(&v.Hi)
	c.Fixed(&v.Lo)
}

// Peer codes the GUID of a peer that the receiver may want to reach.
func (c *Codec) Peer(v *guid.ID) {
	c.ID(v)
	if c.OnPeer != nil && !v.IsZero() {
		c.OnPeer(*v)
	}
}

// Slice codes a list, and refuses to read more than limit elements.
func Slice[T any](c *Codec, v *[]T, limit int, each func(*Codec, *T)) {
	n := uint64(len(*v))
	Uint(c, &n)
	if c.reading {
		// Every element takes a byte, so a short input cannot ask for much memory.
		if c.Require(n <= uint64(min(limit, len(c.Buf)))); c.failed || n == 0 {
			*v = nil
			return
		}
		*v = make([]T, n)
	}
	for i := 0; i < len(*v) && !c.failed; i++ {
		each(c, &(*v)[i])
	}
}

// Pointer is a *T that lists the fields of T.
type Pointer[T any] interface {
	*T
	Coder
}

// List is Slice for elements that are Coders.
func List[T any, P Pointer[T]](c *Codec, v *[]T, limit int) {
	Slice(c, v, limit, func(c *Codec, e *T) { P(e).Code(c) })
}

// Optional codes a pointer that may be nil.
func Optional[T any, P Pointer[T]](c *Codec, v **T) {
	present := *v != nil
	if c.Flags(&present); !present {
		return
	}
	if c.reading {
		*v = new(T)
	}
	P(*v).Code(c)
}
