package objects

import (
	"hash/crc32"
	"math"

	"github.com/kringle/kringle/internal/codec"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum continues a body's checksum over p.
func Checksum(sum uint32, p []byte) uint32 { return crc32.Update(sum, castagnoli, p) }

// sums describes a body so that each chunk of it can be checked by itself.
type sums struct {
	size int64
	sum  uint32
	// starts holds the running checksum at the start of each chunk. It is only
	// appended to, so copies of a sums may share it.
	starts []uint32
}

func (s *sums) add(p []byte) {
	for len(p) > 0 {
		filled := int(s.size % ChunkSize)
		if filled == 0 {
			s.starts = append(s.starts, s.sum)
		}
		n := min(len(p), ChunkSize-filled)
		s.size, s.sum, p = s.size+int64(n), Checksum(s.sum, p[:n]), p[n:]
	}
}

// match reports whether p is the body's chunk number i.
func (s *sums) match(i int, p []byte) bool {
	end := s.sum
	if i+1 < len(s.starts) {
		end = s.starts[i+1]
	}
	return Checksum(s.starts[i], p) == end
}

func (s *sums) Code(c *codec.Codec) {
	codec.Int(c, &s.size)
	codec.Uint(c, &s.sum)
	codec.Slice(c, &s.starts, math.MaxInt32, codec.Uint[uint32])
	c.Require(s.size >= 0 && int64(len(s.starts)) == (s.size+ChunkSize-1)/ChunkSize)
}
