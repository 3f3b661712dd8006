package codec_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/kringle/kringle/internal/codec"
)

func TestPageHoldsWhatCopyingEachFrameWould(t *testing.T) {
	framed := func(s *sample) []byte {
		body := codec.Append(nil, s)
		return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	}
	rapid.Check(t, func(t *rapid.T) {
		var p codec.Page
		var want []byte
		for i, size := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 9, 32<<10 - 1, 32 << 10}), 0, 8).Draw(t, "sizes") {
			s := &sample{data: bytes.Repeat([]byte{byte(i)}, size)}
			s.next = &sample{data: s.data}
			mark := p.End()
			if n := p.Add(s.Code); n != len(framed(s))-codec.HeaderSize {
				t.Fatalf("a body of %d bytes in a frame of %d", n, len(framed(s)))
			}
			switch rapid.IntRange(0, 2).Draw(t, "then") {
			case 0:
				p.Cut(mark)
			case 1:
				p.Insert(mark, framed(&full))
				want = slices.Concat(want, framed(&full), framed(s))
			default:
				want = append(want, framed(s)...)
			}
		}
		var got []byte
		for piece := range p.Pieces() {
			got = append(got, piece...)
		}
		if !bytes.Equal(got, want) || p.Len() != len(want) {
			t.Fatalf("got %d bytes and a length of %d, want %d others", len(got), p.Len(), len(want))
		}
	})
}
