package keys

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	// sumSize is the length of the checksum that ends each chunk.
	sumSize = crc32.Size
	// maxWindow is the most chunks that a transfer has in flight. Transfers
	// share sharedWindow, so that many at once take little more memory than few.
	maxWindow    = 16
	sharedWindow = 32
	maxTransfers = 128
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// manifest stands under the key of a value that is stored in chunks.
type manifest struct {
	upload string
	size   int64
	// stride is the number of the value's bytes in each chunk but the last.
	stride int64
}

// sizes is the part of a manifest after its upload ID.
type sizes manifest

func (s *sizes) Code(c *codec.Codec) {
	codec.Int(c, &s.size)
	codec.Int(c, &s.stride)
	c.Require(s.size > 0 && s.size <= kv.MaxValue && s.stride > 0 && s.stride <= kv.MaxInline)
}

func (m manifest) encode() []byte { return codec.Append([]byte(m.upload), (*sizes)(&m)) }

func decodeManifest(data []byte) (manifest, error) {
	var m manifest
	if len(data) < wire.UploadIDSize || codec.Decode(data[wire.UploadIDSize:], (*sizes)(&m)) != nil {
		return manifest{}, fmt.Errorf("%w: the list of the value's chunks is unreadable; put the value again", kv.ErrUnavailable)
	}
	m.upload = string(data[:wire.UploadIDSize])
	return m, nil
}

// sizeOf returns the size of the value that an item stands for.
func sizeOf(item *wire.Item) int64 {
	if !item.Manifest {
		return item.Size
	}
	m, _ := decodeManifest(item.Value) // A key whose manifest is unreadable is still listed.
	return m.size
}

func chunkOp(kind kv.Kind, upload string, index int64) wire.Op {
	key := binary.BigEndian.AppendUint32([]byte(upload), uint32(index))
	return wire.Op{Table: wire.Chunks, Op: kv.Op{Kind: kind, Key: string(key)}}
}

// chunkSum covers the key too, so that a chunk in the wrong place fails it.
func chunkSum(key string, data []byte) uint32 {
	return crc32.Update(crc32.Checksum([]byte(key), castagnoli), castagnoli, data)
}

func (s *shared) window() int {
	return min(max(sharedWindow/int(max(s.transfers.used.Load(), 1)), 1), maxWindow)
}
