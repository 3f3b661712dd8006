package codec_test

import (
	"reflect"
	"testing"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
)

type sample struct {
	small    uint8
	signed   int64
	yes, no  bool
	data     []byte
	text     string
	peer     guid.ID
	children []sample
	next     *sample
}

func (s *sample) Code(c *codec.Codec) {
	codec.Uint(c, &s.small)
	codec.Int(c, &s.signed)
	c.Flags(&s.yes, &s.no)
	c.Bytes(&s.data)
	c.String(&s.text)
	c.Peer(&s.peer)
	codec.List(c, &s.children, 2)
	codec.Optional(c, &s.next)
}

var full = sample{200, -7, true, false, []byte{0, 1}, "\xff", guid.ID{Hi: 1, Lo: 2}, []sample{{text: "child"}}, &sample{small: 1}}

func TestRoundTripAndEveryCutIsRefused(t *testing.T) {
	var peers []guid.ID
	c := codec.Codec{OnPeer: func(id guid.ID) { peers = append(peers, id) }}
	full.Code(&c)
	var got sample
	if err := codec.Decode(c.Buf, &got); err != nil || !reflect.DeepEqual(got, full) || len(peers) != 1 {
		t.Fatalf("got %+v, peers %v, error %v", got, peers, err)
	}
	for n := range c.Buf {
		if codec.Decode(c.Buf[:n], new(sample)) == nil {
			t.Fatalf("the first %d bytes passed", n)
		}
	}
}

func TestLimitsAreEnforced(t *testing.T) {
	for name, data := range map[string][]byte{
		"trailing bytes":     append(codec.Append(nil, &full), 0),
		"a list too long":    codec.Append(nil, &sample{children: make([]sample, 3)}),
		"a number too large": append([]byte{0x80, 0x02}, codec.Append(nil, &sample{})[1:]...),
	} {
		if codec.Decode(data, new(sample)) == nil {
			t.Errorf("%s passed", name)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(codec.Append(nil, &full))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second sample
		if codec.Decode(data, &first) != nil {
			return
		}
		if err := codec.Decode(codec.Append(nil, &first), &second); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v: %v", first, second, err)
		}
	})
}
