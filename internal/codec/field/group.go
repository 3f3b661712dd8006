package field

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kringle/kringle/internal/codec"
)

// Lister is a type with tagged fields. While writing, Fields changes nothing.
type Lister interface{ Fields(c *codec.Codec) }

// Pointer is a *T that lists the fields of T.
type Pointer[T any] interface {
	*T
	Lister
}

// Code codes all of v. It is the body of a Lister's Code method.
func Code(c *codec.Codec, v Lister) {
	found := present(c, 1, protowire.StartGroupType, true)
	c.Require(found)
	if found {
		body(c, 1, v)
	}
}

// Group codes the fields of v as one field. It is a group in protobuf's sense: it has
// an end tag and no length, so nothing is measured or copied.
func Group(c *codec.Codec, n Number, v Lister) {
	if present(c, n, protowire.StartGroupType, true) {
		body(c, n, v)
	}
}

// body codes what follows a group's start tag.
func body(c *codec.Codec, n Number, v Lister) {
	v.Fields(c)
	if !c.Reading() {
		c.Buf = protowire.AppendTag(c.Buf, n, protowire.EndGroupType)
		return
	}
	for {
		found, kind, size := nextTag(c)
		if size < 0 {
			c.Require(false)
			return
		}
		c.Buf = c.Buf[size:]
		if kind == protowire.EndGroupType {
			c.Require(found == n)
			return
		}
		skip(c, found, kind)
	}
}

// Optional codes a pointer that may be nil.
func Optional[T any, P Pointer[T]](c *codec.Codec, n Number, v **T) {
	if !present(c, n, protowire.StartGroupType, *v != nil) {
		return
	}
	if c.Reading() {
		*v = new(T)
	}
	body(c, n, P(*v))
}

// Repeated codes a list, and refuses to read more than limit elements.
func Repeated[T any, P Pointer[T]](c *codec.Codec, n Number, v *[]T, limit int) {
	if !c.Reading() {
		for i := range *v {
			Group(c, n, P(&(*v)[i]))
		}
		return
	}
	for present(c, n, protowire.StartGroupType, true) {
		if len(*v) == limit {
			c.Require(false)
			return
		}
		var zero T
		*v = append(*v, zero)
		body(c, n, P(&(*v)[len(*v)-1]))
	}
}
