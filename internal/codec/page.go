package codec

import (
	"encoding/binary"
	"iter"
	"slices"
)

const (
	// HeaderSize is the length of a frame's header, which holds the length of its body.
	HeaderSize = 4
	// largeSize is the size from which a byte slice is not worth copying.
	largeSize = 32 << 10
)

// Page is a run of frames. Buf lacks their large byte slices: nobody changes what
// was sent, so those are written from where they are. A Page must not be copied.
type Page struct {
	Codec
	large []insert
	// aside counts the bytes in large.
	aside int
}

type insert struct {
	at   int
	data []byte
}

// Mark is a place between two frames of a Page. The zero Mark is its start.
type Mark struct{ bytes, inserts, aside int }

// Add appends a frame whose body code writes, and returns the body's length.
func (p *Page) Add(code func(*Codec)) int {
	if p.Divert == nil {
		p.Divert = p.setAside
	}
	start, before := len(p.Buf), p.Len()
	p.Buf = append(p.Buf, make([]byte, HeaderSize)...)
	code(&p.Codec)
	size := p.Len() - before - HeaderSize
	binary.BigEndian.PutUint32(p.Buf[start:], uint32(size))
	return size
}

func (p *Page) setAside(data []byte) bool {
	if len(data) < largeSize {
		return false
	}
	p.large, p.aside = append(p.large, insert{len(p.Buf), data}), p.aside+len(data)
	return true
}

// Len returns the length of all frames.
func (p *Page) Len() int { return len(p.Buf) + p.aside }

// End returns the place after the last frame.
func (p *Page) End() Mark { return Mark{len(p.Buf), len(p.large), p.aside} }

// Cut drops the frames after m.
func (p *Page) Cut(m Mark) {
	clear(p.large[m.inserts:])
	p.Buf, p.large, p.aside = p.Buf[:m.bytes], p.large[:m.inserts], m.aside
}

// Insert puts encoded frames at m.
func (p *Page) Insert(m Mark, frames []byte) {
	p.Buf = slices.Insert(p.Buf, m.bytes, frames...)
	for i := m.inserts; i < len(p.large); i++ {
		p.large[i].at += len(frames)
	}
}

// Pieces yields the frames' bytes in order, and whether a piece is a large slice.
func (p *Page) Pieces() iter.Seq2[[]byte, bool] {
	return func(yield func([]byte, bool) bool) {
		from := 0
		for _, in := range p.large {
			if !yield(p.Buf[from:in.at], false) || !yield(in.data, true) {
				return
			}
			from = in.at
		}
		yield(p.Buf[from:], false)
	}
}
