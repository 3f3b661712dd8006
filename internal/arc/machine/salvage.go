package machine

import (
	"encoding/binary"
	"math"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// Spaces returns the spaces that hold any key, whether or not a header names them.
func Spaces(view store.View) ([]Space, error) {
	var spaces []Space
	for _, tag := range []byte{recordTag, expiryTag, nameTag} {
		for next, found := Space(0), true; found && next < math.MaxUint32; next++ {
			found = false
			err := view.Scan(string(next.appendTo(nil, tag)), string(tag+1), store.KeyOnly, func(key string, _ store.Value) bool {
				next, found = Space(binary.BigEndian.Uint32([]byte(key[1:spacePrefix]))), true
				spaces = append(spaces, next)
				return false
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return spaces, nil
}

// Salvage makes a header for records that have lost theirs. Its size says whether
// there are any.
func Salvage(view store.View, region Region) (Header, error) {
	header := Header{Level: LevelBase, Dependents: true, Space: region.Space}
	err := region.walk(view, region.first(wire.Users), store.Head, func(n name, v store.Value) bool {
		// A record that cannot be parsed counts as empty, and answers as damaged.
		rec, _ := parseRecord(v)
		header.Version = max(header.Version, rec.version)
		header.Size.add(n, rec.size)
		if n.table == wire.Archive {
			// Or records of this table alone would be taken for none, and stay for ever.
			header.Size.Records++
			header.Watched.bytes += int64(v.Size)
		}
		return true
	})
	return header, err
}
