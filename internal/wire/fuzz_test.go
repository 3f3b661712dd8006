package wire

import (
	"bytes"
	"reflect"
	"testing"
)

// Whatever decodes must encode again, to bytes that decode to the same message.
func FuzzDecode(f *testing.F) {
	for _, m := range Blanks() {
		f.Add(Append(nil, m))
		f.Add(Append(nil, &Route{Payload: m}))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := Decode(data)
		if err != nil {
			return
		}
		again, err := Decode(Append(nil, m))
		if err != nil || reflect.TypeOf(again) != reflect.TypeOf(m) || !bytes.Equal(Append(nil, again), Append(nil, m)) {
			t.Fatalf("%#v came back as %#v, %v", m, again, err)
		}
	})
}

func TestPayloadsDoNotNest(t *testing.T) {
	for _, inner := range []Message{&Route{}, &Spread{}} {
		for _, outer := range []Message{&Route{Payload: inner}, &Spread{Payload: inner}} {
			if _, err := Decode(Append(nil, outer)); err == nil {
				t.Errorf("%T decoded inside %T", inner, outer)
			}
		}
	}
	if _, err := Decode(Append(nil, &Route{Payload: &Parcel{}})); err != nil {
		t.Error(err)
	}
}
