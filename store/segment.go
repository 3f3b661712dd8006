package store

import (
	"encoding/binary"
	"hash/crc32"
)

// A segment of the log is a run of frames, one for each sync. A frame's header
// holds, little-endian:
//
//	4 bytes  the length of the payload, plus one
//	4 bytes  the payload's CRC-32C
//	8 bytes  the number of the last commit that the state had synced
//	4 bytes  the CRC-32C of the above, the segment's number and the frame's offset
//
// An empty frame only names a commit, or seals a segment. If another segment
// follows, the top bit of its commit is set.
const (
	headerSize   = 20
	continuedBit = 1 << 63
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func headerSum(header []byte, segment uint64, offset int64) uint32 {
	var b [32]byte
	copy(b[:], header[:16])
	binary.LittleEndian.PutUint64(b[16:], segment)
	binary.LittleEndian.PutUint64(b[24:], uint64(offset))
	return crc32.Checksum(b[:], castagnoli)
}

// frameHeader returns the header of a frame of parts, and the length of its payload.
func frameHeader(parts []Part, commit, segment uint64, offset int64) (header []byte, size int) {
	var sum uint32
	for _, p := range parts {
		size, sum = size+len(p.Data), crc32.Update(sum, castagnoli, p.Data)
	}
	header = make([]byte, headerSize)
	binary.LittleEndian.PutUint32(header, uint32(size+1))
	binary.LittleEndian.PutUint32(header[4:], sum)
	binary.LittleEndian.PutUint64(header[8:], commit)
	binary.LittleEndian.PutUint32(header[16:], headerSum(header, segment, offset))
	return header, size
}

// frameAt returns the frame at an offset, if there is a whole one.
func frameAt(data []byte, segment uint64, offset int) (payload []byte, commit uint64, ok bool) {
	header := data[offset:]
	if len(header) < headerSize {
		return nil, 0, false
	}
	n := int64(binary.LittleEndian.Uint32(header)) - 1
	if n < 0 || n > int64(len(header)-headerSize) ||
		binary.LittleEndian.Uint32(header[16:]) != headerSum(header, segment, int64(offset)) {
		return nil, 0, false
	}
	payload = header[headerSize:][:n]
	ok = binary.LittleEndian.Uint32(header[4:]) == crc32.Checksum(payload, castagnoli)
	return payload, binary.LittleEndian.Uint64(header[8:]), ok
}

// contents is what a segment holds up to its first bad frame.
type contents struct {
	payloads [][]byte
	end      int
	commit   uint64
	// sealed says that it ends in an empty frame, and continued that another follows.
	sealed, continued bool
	// damaged says that a good frame follows the bad one. A frame is written only
	// after the one before it is synced, so the bad one is no torn write.
	damaged bool
}

func parseSegment(data []byte, segment uint64) (c contents) {
	for {
		payload, commit, ok := frameAt(data, segment, c.end)
		if !ok {
			break
		}
		c.end += headerSize + len(payload)
		c.commit, c.sealed, c.continued = commit&^continuedBit, len(payload) == 0, commit&continuedBit != 0
		if !c.sealed {
			c.payloads = append(c.payloads, payload)
		}
	}
	for offset := c.end + 1; offset+headerSize <= len(data) && !c.damaged; offset++ {
		_, _, c.damaged = frameAt(data, segment, offset)
	}
	return c
}
