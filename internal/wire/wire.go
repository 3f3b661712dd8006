// Package wire holds the messages that peers exchange, and their encoding: a
// tag, then the message's fields.
//
// Tags 1-15 belong to links and admission, 16-63 to the overlay, 64-95 to arcs
// and 96-127 to services on top. A tag is never given a new meaning.
package wire

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/kringle/kringle/internal/codec"
)

// MaxFrame bounds one encoded message.
const MaxFrame = 4 << 20

// Message is a pointer to one of this package's registered types.
type Message interface{ codec.Coder }

var (
	makers = map[uint8]func() Message{}
	tags   = map[reflect.Type]uint8{}
)

func register[T any, P codec.Pointer[T]](tag uint8) {
	if makers[tag] != nil {
		panic(fmt.Sprintf("wire: tag %d is registered twice", tag))
	}
	makers[tag] = func() Message { return P(new(T)) }
	tags[reflect.TypeFor[P]()] = tag
}

// Code codes a message with its tag.
func Code(c *codec.Codec, m *Message) {
	var tag uint8
	if opaque, ok := (*m).(*Opaque); ok {
		tag = opaque.Tag
	} else if !c.Reading() {
		tag = tags[reflect.TypeOf(*m)]
	}
	codec.Uint(c, &tag)
	if c.Reading() {
		if maker := makers[tag]; maker != nil {
			*m = maker()
		} else {
			*m = &Opaque{Tag: tag}
		}
	}
	(*m).Code(c)
}

type tagged struct{ m Message }

func (t *tagged) Code(c *codec.Codec) { Code(c, &t.m) }

// Append appends the encoding of m to buf.
func Append(buf []byte, m Message) []byte { return codec.Append(buf, &tagged{m}) }

// Decode reads one message. It points into data, which must not change.
func Decode(data []byte) (Message, error) {
	var t tagged
	if err := codec.Decode(data, &t); err != nil {
		return nil, err
	}
	return t.m, nil
}

// Blanks returns a zero message of each type, in the order of their tags.
func Blanks() []Message {
	var all []Message
	for _, tag := range slices.Sorted(maps.Keys(makers)) {
		all = append(all, makers[tag]())
	}
	return all
}
