package field_test

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
)

// earlier and later are one type in two releases.
type earlier struct {
	count uint64
	name  string
}

func (e *earlier) Code(c *codec.Codec) { field.Code(c, e) }

func (e *earlier) Fields(c *codec.Codec) {
	field.Uint(c, 2, &e.count)
	field.String(c, 5, &e.name)
}

type later struct {
	earlier
	on      bool
	delta   int64
	session uint64
	peer    guid.ID
	packed  []byte
	inner   *earlier
	list    []earlier
}

func (l *later) Code(c *codec.Codec) { field.Code(c, l) }

func (l *later) Fields(c *codec.Codec) {
	field.Bool(c, 1, &l.on)
	field.Uint(c, 2, &l.count)
	field.Optional(c, 3, &l.inner)
	field.Packed(c, 4, func() { c.Bytes(&l.packed) })
	field.String(c, 5, &l.name)
	field.Int(c, 6, &l.delta)
	field.Fixed(c, 7, &l.session)
	field.Peer(c, 16, &l.peer)
	field.Repeated(c, 300, &l.list, 4)
}

func drawEarlier(t *rapid.T) earlier {
	return earlier{rapid.Uint64().Draw(t, "count"), rapid.String().Draw(t, "name")}
}

func drawLater(t *rapid.T) *later {
	l := &later{
		earlier: drawEarlier(t), on: rapid.Bool().Draw(t, "on"), delta: rapid.Int64().Draw(t, "delta"),
		session: rapid.Uint64().Draw(t, "session"), peer: guid.ID{Lo: rapid.Uint64().Draw(t, "peer")},
		inner: rapid.Ptr(rapid.Custom(drawEarlier), true).Draw(t, "inner"),
	}
	if size := rapid.SampledFrom([]int{0, 1, 126, 127, 128, 40 << 10, 3 << 20}).Draw(t, "size"); size > 0 {
		l.packed = bytes.Repeat([]byte{7}, size)
	}
	for range rapid.IntRange(0, 4).Draw(t, "list") {
		l.list = append(l.list, drawEarlier(t))
	}
	return l
}

func TestFieldsComeBackAndAreProtobuf(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want, got := drawLater(t), new(later)
		// A page diverts large slices, which a packed field's length must still count.
		var page codec.Page
		page.Add(want.Code)
		var data []byte
		for piece := range page.Pieces() {
			data = append(data, piece...)
		}
		data = data[codec.HeaderSize:]
		if err := codec.DecodeExact(data, got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("it came back changed: %v", err)
		}
		if _, _, size := protowire.ConsumeField(data); size != len(data) {
			t.Fatalf("protobuf reads %d of %d bytes", size, len(data))
		}
	})
}

func TestReleasesReadEachOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent := drawLater(t)
		var old earlier
		if err := codec.Decode(codec.Append(nil, sent), &old); err != nil || old != sent.earlier {
			t.Fatalf("the earlier release read %+v: %v", old, err)
		}
		if codec.DecodeExact(codec.Append(nil, sent), new(earlier)) == nil {
			t.Fatal("an exact read passed over a field")
		}
		var back later
		if err := codec.DecodeExact(codec.Append(nil, &old), &back); err != nil || !reflect.DeepEqual(back, later{earlier: old}) {
			t.Fatalf("the later release read %+v: %v", back, err)
		}
	})
}

func TestCutOrOverlongInputIsRefused(t *testing.T) {
	data := codec.Append(nil, &later{earlier: earlier{1, "name"}, inner: &earlier{2, "inner"}, packed: []byte("packed")})
	for size := range len(data) {
		if codec.Decode(data[:size], new(later)) == nil {
			t.Errorf("%d of %d bytes were taken for the whole", size, len(data))
		}
	}
	if codec.Decode(codec.Append(nil, &later{list: slices.Repeat([]earlier{{}}, 5)}), new(later)) == nil {
		t.Error("a list was longer than its limit")
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(codec.Append(nil, &later{on: true, inner: &earlier{1, "a"}, list: []earlier{{}}, peer: guid.ID{Hi: 1}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second later
		if codec.Decode(data, &first) != nil {
			return
		}
		if err := codec.DecodeExact(codec.Append(nil, &first), &second); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v: %v", first, second, err)
		}
	})
}
