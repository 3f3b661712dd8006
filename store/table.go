package store

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"

	"github.com/dgraph-io/badger/v4/fb"
	"github.com/dgraph-io/badger/v4/y"
)

// Badger's own reader of tables ends the process on a bad one, and cannot get past
// a bad block, so the store has this one.
//
// A table is blocks, an index, and a trailer that gives the index's length. A block
// is entries, the offset of each (little-endian), and a trailer that gives their
// number. A trailer is that number, a checksum as a protobuf message, and that
// message's length. An entry is how much of the block's first key its own shares
// and how much follows (2 bytes each, little-endian), that rest, a byte of flags,
// two zeros, and the value.
const (
	tableExt = ".sst"
	// A checksum's message is a tag and a varint, or empty if the sum is 0.
	checksumTag = 0x10
	maxChecksum = 1 + binary.MaxVarintLen32
)

// span is a block's place in its table.
type span struct {
	offset, size int
	// first is its first key, if the table's index tells that.
	first []byte
}

// trailer parses the one at the end of data. What precedes it ends at end.
func trailer(data []byte) (number int, sum uint32, end int, ok bool) {
	if len(data) < 8 {
		return 0, 0, 0, false
	}
	size := int64(binary.BigEndian.Uint32(data[len(data)-4:]))
	if size > maxChecksum || int(size) > len(data)-8 {
		return 0, 0, 0, false
	}
	end = len(data) - 8 - int(size)
	var value uint64
	if message := data[end+4:][:size]; size > 0 {
		var n int
		value, n = binary.Uvarint(message[1:])
		if message[0] != checksumTag || n != len(message)-1 || value>>32 != 0 {
			return 0, 0, 0, false
		}
	}
	number = int(int32(binary.BigEndian.Uint32(data[end:])))
	return number, uint32(value), end, number > 0
}

// indexedBlocks returns the blocks that a table's index lists, or nil if it is damaged.
func indexedBlocks(f io.ReaderAt, size int) (blocks []span) {
	tail := make([]byte, min(size, 8+maxChecksum))
	if _, err := f.ReadAt(tail, int64(size-len(tail))); err != nil {
		return nil
	}
	length, sum, end, ok := trailer(tail)
	start := size - len(tail) + end - length
	if !ok || start <= 0 {
		return nil
	}
	data := make([]byte, length)
	if _, err := f.ReadAt(data, int64(start)); err != nil || crc32.Checksum(data, castagnoli) != sum {
		return nil
	}
	defer func() {
		if recover() != nil {
			blocks = nil // It has a good checksum, but is no index.
		}
	}()
	index := fb.GetRootAsTableIndex(data, 0)
	var block fb.BlockOffset
	for i, at := 0, 0; i < index.OffsetsLength(); i++ {
		index.Offsets(&block, i)
		if int(block.Offset()) != at || block.Len() == 0 || int(block.Len()) > start-at {
			return nil
		}
		blocks = append(blocks, span{at, int(block.Len()), y.ParseKey(block.KeyBytes())})
		at += int(block.Len())
	}
	return blocks
}

// guessedBlocks finds the blocks of a table without its index, by their trailers.
func guessedBlocks(data []byte) (blocks []span) {
	start := 0
	for end := 8; end <= len(data); end++ {
		if data[end-1] == 0 || data[end-1] > maxChecksum {
			continue
		}
		count, _, offsetsEnd, ok := trailer(data[start:end])
		// The first entry's offset is 0.
		if ok && count <= offsetsEnd/4 && binary.LittleEndian.Uint32(data[start+offsetsEnd-4*count:]) == 0 {
			blocks = append(blocks, span{offset: start, size: end - start})
			start = end
		}
	}
	return blocks
}

// blockParser turns blocks into entries, which last until its next call.
type blockParser struct {
	entries []entry
	keys    []byte
}

// parse returns a block's entries in order, and whether it is whole. Of a damaged
// block it returns those that still prove true.
func (p *blockParser) parse(block []byte) (entries []entry, whole bool) {
	p.entries, p.keys = p.entries[:0], p.keys[:0]
	count, sum, end, ok := trailer(block)
	if !ok || count > end/4 {
		return nil, false
	}
	whole = crc32.Checksum(block[:end+4], castagnoli) == sum
	body, offsets := block[:end-4*count], block[end-4*count:end]
	offset := func(i int) int {
		if i == count {
			return len(body)
		}
		return int(min(int64(binary.LittleEndian.Uint32(offsets[4*i:])), int64(len(body))))
	}
	for i := range count {
		from := offset(i)
		whole = p.add(body, body[from:max(from, offset(i+1))]) && whole
	}
	if !whole {
		return proven(p.entries), false
	}
	return p.entries, true
}

func (p *blockParser) add(body, data []byte) bool {
	if len(data) < 4 {
		return false
	}
	shared, rest := int(binary.LittleEndian.Uint16(data)), int(binary.LittleEndian.Uint16(data[2:]))
	if 4+shared > len(body) || 4+rest+3 > len(data) {
		return false
	}
	start, value := len(p.keys), data[4+rest:]
	p.keys = append(append(p.keys, body[4:][:shared]...), data[4:][:rest]...)
	e, ok := newEntry(p.keys[start:], value[0], value[3:])
	if ok {
		p.entries = append(p.entries, e)
	}
	return ok
}

// proven keeps the values that have a good checksum of their own. A deletion has
// none, and is kept if it lies among those.
func proven(entries []entry) []entry {
	entries = slices.DeleteFunc(entries, func(e entry) bool { return e.stored != nil && !sound(e.key, e.stored) })
	slices.SortFunc(entries, entry.compare)
	for len(entries) > 0 && entries[0].stored == nil {
		entries = entries[1:]
	}
	for len(entries) > 0 && entries[len(entries)-1].stored == nil {
		entries = entries[:len(entries)-1]
	}
	return entries
}

// tableReader reads a table's blocks in order.
type tableReader struct {
	file   file
	blocks []span
	// window holds the file's bytes from windowAt.
	window   []byte
	windowAt int
	parser   blockParser
	// These count the damage that it has met.
	noIndex   bool
	badBlocks int
}

func newTableReader(f file, size int) *tableReader {
	t := &tableReader{file: f, blocks: indexedBlocks(f, size)}
	if t.blocks == nil {
		t.noIndex = true
		t.load(span{size: size})
		t.blocks = guessedBlocks(t.window)
	}
	return t
}

// narrow drops the blocks that the index shows to have no key of a range.
func (t *tableReader) narrow(to keyRange) {
	if t.noIndex {
		return
	}
	for len(t.blocks) > 1 && to.startsAfter(t.blocks[1].first) {
		t.blocks = t.blocks[1:]
	}
	for len(t.blocks) > 0 && to.endsBefore(t.blocks[len(t.blocks)-1].first) {
		t.blocks = t.blocks[:len(t.blocks)-1]
	}
}

func (t *tableReader) load(s span) {
	t.window, t.windowAt = slices.Grow(t.window[:0], s.size)[:s.size], s.offset
	readWhatIsThere(t.file, t.window, int64(s.offset))
}

// next returns the next entries, or none at the table's end. It reads ahead by some bytes.
func (t *tableReader) next(ahead int) []entry {
	for len(t.blocks) > 0 {
		b, last := t.blocks[0], t.blocks[len(t.blocks)-1]
		t.blocks = t.blocks[1:]
		if b.offset+b.size > t.windowAt+len(t.window) {
			t.load(span{offset: b.offset, size: min(b.size+ahead, last.offset+last.size-b.offset)})
		}
		entries, whole := t.parser.parse(t.window[b.offset-t.windowAt:][:b.size])
		if !whole {
			t.badBlocks++
		}
		if len(entries) > 0 {
			return entries
		}
	}
	return nil
}
