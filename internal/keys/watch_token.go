package keys

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// A token is tokenPrefix, a cursor and a seal, the last two in base64 each.
//
// The cursor is runs of marks: the length of their arcs' prefixes, their number, and each
// one's version less the last one's. Arcs get about equal shares of the writes, so that is
// about two bytes an arc. A token without marks is from the midst of a listing.
//
// The seal is four bytes each for the ring, for the watch, and for a checksum of all.
const (
	tokenPrefix = "w"
	sealText    = 16
	// maxMarks bounds the arcs of a token.
	maxMarks = 1 << 15
)

var (
	tokenText = base64.RawURLEncoding.Strict()

	errDamagedToken = invalid("that is not a watch's token, or it is cut short or changed; copy all of it, or watch without one")
	errForeignToken = invalid("the token is from another ring; ask a peer of that ring, or watch without a token")
	errOtherToken   = invalid("the token is from a watch of another key or prefix; watch just that, or watch without a token")
)

// encoded is the part of a token that all watches at one cursor share.
type encoded struct {
	text string
	sum  uint32
}

func (c cursor) encode() encoded {
	data := make([]byte, 0, 16+3*len(c))
	var last kv.Version
	for len(c) > 0 {
		n := 1
		for n < len(c) && c[n].arc.Bits == c[0].arc.Bits {
			n++
		}
		data = binary.AppendUvarint(append(data, c[0].arc.Bits), uint64(n))
		for _, m := range c[:n] {
			data, last = binary.AppendVarint(data, int64(m.version-last)), m.version
		}
		c = c[n:]
	}
	return encoded{tokenText.EncodeToString(data), crc32.ChecksumIEEE(data)}
}

// decodeCursor reads marks that cover exactly scope, or none.
func decodeCursor(data []byte, scope wire.Arc) (c cursor, ok bool) {
	next, covered := scope.First(), false
	var last kv.Version
	for len(data) > 0 {
		bits := data[0]
		count, n := binary.Uvarint(data[1:])
		if n <= 0 || count == 0 || bits < scope.Bits || bits > wire.MaxBits {
			return nil, false
		}
		data = data[1+n:]
		for range count {
			delta, n := binary.Varint(data)
			m := arcMark{wire.ArcOf(next, bits), last + kv.Version(delta)}
			if n <= 0 || covered || m.arc.First() != next || m.version == 0 || len(c) == maxMarks {
				return nil, false
			}
			c, data, last = append(c, m), data[n:], m.version
			next, covered = m.arc.Last()+1, m.arc.Last() == scope.Last()
		}
	}
	return c, covered || len(c) == 0
}

// seal ties tokens to one watch of one ring.
type seal [8]byte

func sealOf(ring guid.ID, table wire.Table, p wire.Pattern) (s seal) {
	id := ring.Bytes()
	ofRing := sha256.Sum256(id[:])
	ofWatch := sha256.Sum256(fmt.Appendf(nil, "%d %t %s", table, p.Prefix, p.Key))
	copy(s[:4], ofRing[:])
	copy(s[4:], ofWatch[:])
	return s
}

func (s *seal) token(e encoded) string {
	var data [12]byte
	var text [sealText]byte
	copy(data[:], s[:])
	binary.BigEndian.PutUint32(data[8:], crc32.Update(e.sum, crc32.IEEETable, s[:]))
	tokenText.Encode(text[:], data[:])
	return tokenPrefix + e.text + string(text[:])
}

// open reads a token as people paste it.
func (s *seal) open(token string, scope wire.Arc) (cursor, error) {
	text := strings.Trim(strings.Join(strings.Fields(token), ""), `"'`)
	text, known := strings.CutPrefix(text, tokenPrefix)
	if !known || len(text) < sealText {
		return nil, errDamagedToken
	}
	data, dataErr := tokenText.DecodeString(text[:len(text)-sealText])
	tail, tailErr := tokenText.DecodeString(text[len(text)-sealText:])
	switch {
	case dataErr != nil || tailErr != nil:
		return nil, errDamagedToken
	case crc32.ChecksumIEEE(slices.Concat(data, tail[:8])) != binary.BigEndian.Uint32(tail[8:]):
		return nil, errDamagedToken
	case [4]byte(tail) != [4]byte(s[:]):
		return nil, errForeignToken
	case seal(tail) != *s:
		return nil, errOtherToken
	}
	c, ok := decodeCursor(data, scope)
	if !ok {
		return nil, errDamagedToken
	}
	return c, nil
}
