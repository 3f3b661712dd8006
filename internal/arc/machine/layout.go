package machine

import (
	"encoding/binary"
	"math"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// The machine's keys in the store, by their first byte. Numbers are big-endian.
const (
	recordTag = 'd' // space, table, position, key -> record
	expiryTag = 'e' // space, time of expiry, table, position, key -> one byte
	nameTag   = 'n' // space, a user's key -> one byte

	spacePrefix = 1 + 4 // the tag and the space
	namePrefix  = 1 + 8 // the table and the position
)

// never is later than any time of expiry.
const never = wire.Millis(math.MaxInt64)

// Space is a set of keys on one peer's disk. The halves of a split share their
// parent's, so a split moves no record. A snapshot fills a fresh one, so one small
// write installs it.
type Space uint32

// name says which record is meant, whatever its space.
type name struct {
	position uint64
	table    wire.Table
	key      string
}

func (n name) appendTo(buf []byte) []byte {
	buf = append(buf, byte(n.table))
	buf = binary.BigEndian.AppendUint64(buf, n.position)
	return append(buf, n.key...)
}

func parseName(s string) name {
	return name{table: wire.Table(s[0]), position: binary.BigEndian.Uint64([]byte(s[1:namePrefix])), key: s[namePrefix:]}
}

func (s Space) appendTo(buf []byte, tag byte) []byte {
	return binary.BigEndian.AppendUint32(append(buf, tag), uint32(s))
}

func (s Space) recordKey(n name) string {
	return string(n.appendTo(s.appendTo(make([]byte, 0, 96), recordTag)))
}

func parseRecordKey(key string) name { return parseName(key[spacePrefix:]) }

func (s Space) expiryKey(at wire.Millis, n name) string {
	prefix := binary.BigEndian.AppendUint64(s.appendTo(make([]byte, 0, 96), expiryTag), uint64(at))
	return string(n.appendTo(prefix))
}

func parseExpiryKey(key string) (wire.Millis, name) {
	at := binary.BigEndian.Uint64([]byte(key[spacePrefix:][:8]))
	return wire.Millis(at), parseName(key[spacePrefix+8:])
}

func (s Space) nameKey(key string) string {
	return string(append(s.appendTo(make([]byte, 0, 96), nameTag), key...))
}

// lookup reads one record from a view.
func (s Space) lookup(view store.View, n name, depth store.Depth) (found store.Value, err error) {
	end := s.recordKey(n) + "\x00"
	err = view.Scan(end[:len(end)-1], end, depth, func(_ string, v store.Value) bool {
		found = v
		return false
	})
	return found, err
}

// Region is the records of one arc in one space.
type Region struct {
	Space Space
	Arc   wire.Arc
}

// first returns the name before all others in a table.
func (r Region) first(table wire.Table) name { return name{table: table, position: r.Arc.First()} }

// scan visits the records of one table in order, starting with from.
func (r Region) scan(view store.View, from name, depth store.Depth, visit func(name, store.Value) bool) error {
	end := name{table: from.table, position: r.Arc.Last() + 1}
	if end.position == 0 {
		end.table++
	}
	return view.Scan(r.Space.recordKey(from), r.Space.recordKey(end), depth, func(key string, v store.Value) bool {
		return visit(parseRecordKey(key), v)
	})
}

// walk is scan through the following tables too.
func (r Region) walk(view store.View, from name, depth store.Depth, visit func(name, store.Value) bool) error {
	for more := true; more && from.table < wire.Tables; from = r.first(from.table + 1) {
		err := r.scan(view, from, depth, func(n name, v store.Value) bool {
			more = visit(n, v)
			return more
		})
		if err != nil {
			return err
		}
	}
	return nil
}
