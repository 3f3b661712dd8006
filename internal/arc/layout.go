package arc

import (
	"encoding/binary"
	"time"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// The keys of the state, by their first byte. Numbers are big-endian.
const (
	recordTag  = 'd' // space, table, position, key -> record
	expiryTag  = 'e' // space, time of expiry, table, position, key -> one byte
	headerTag  = 'h' // arc -> header
	markerTag  = 'm' // arc, generation -> marker
	retriesTag = 'r' // arc -> retries
	trashTag   = 't' // arc, space -> trash
)

// space is a set of keys on this peer's disk. The halves of a split share their
// parent's, so a split moves no record. A snapshot fills a fresh one, so one
// small write installs it.
type space uint32

func (s space) prefix(buf []byte, tag byte) []byte {
	return binary.BigEndian.AppendUint32(append(buf, tag), uint32(s))
}

func arcKey(tag byte, a wire.Arc, more ...uint32) string {
	key := append(binary.BigEndian.AppendUint64([]byte{tag}, a.Prefix), a.Bits)
	for _, n := range more {
		key = binary.BigEndian.AppendUint32(key, n)
	}
	return string(key)
}

// name says which record is meant, whatever its space.
type name struct {
	table wire.Table
	pos   uint64
	key   string
}

func (n name) appendTo(buf []byte) []byte {
	return append(binary.BigEndian.AppendUint64(append(buf, byte(n.table)), n.pos), n.key...)
}

const (
	spacePrefix = 5
	namePrefix  = 9
)

func parseName(s string) name {
	return name{wire.Table(s[0]), binary.BigEndian.Uint64([]byte(s[1:namePrefix])), s[namePrefix:]}
}

func (s space) recordKey(n name) string {
	return string(n.appendTo(s.prefix(make([]byte, 0, 96), recordTag)))
}

// millis is a time on the wall clock, in Unix milliseconds.
type millis int64

func (s space) expiryKey(at millis, n name) string {
	return string(n.appendTo(binary.BigEndian.AppendUint64(s.prefix(nil, expiryTag), uint64(at))))
}

func parseExpiryKey(key string) (millis, name) {
	return millis(binary.BigEndian.Uint64([]byte(key[spacePrefix:][:8]))), parseName(key[spacePrefix+8:])
}

// end returns the first key after those of a table in an arc.
func (s space) end(table wire.Table, a wire.Arc) string {
	next := name{table: table, pos: a.Last() + 1}
	if next.pos == 0 {
		next.table++
	}
	return s.recordKey(next)
}

// walk visits the records of an arc in all tables, starting with from.
func (s space) walk(view store.View, a wire.Arc, from name, depth store.Depth, visit func(name, store.Value) bool) error {
	for more := true; more && from.table < wire.Tables; from = (name{from.table + 1, a.First(), ""}) {
		err := view.Scan(s.recordKey(from), s.end(from.table, a), depth, func(key string, v store.Value) bool {
			more = visit(parseName(key[spacePrefix:]), v)
			return more
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// record is a key's value and what is known about it. On disk it is a byte that
// is 1 for a manifest, the version and the time of expiry as varints, then the value.
type record struct {
	version  kv.Version // 0 if the key is absent
	expires  millis     // 0 if it does not
	manifest bool
	value    []byte // only its head, after a read of that depth
	size     int
}

func (r *record) exists() bool { return r.version != 0 }

func (r *record) expired(now millis) bool { return r.expires != 0 && r.expires <= now }

func (r *record) ttl(now millis) time.Duration {
	if r.expires == 0 {
		return 0
	}
	return time.Duration(max(1, r.expires-now)) * time.Millisecond
}

// header returns what precedes the value on disk, with room for more.
func (r *record) header(room int) []byte {
	c := codec.Codec{Buf: make([]byte, 0, 16+room)}
	c.Flags(&r.manifest)
	codec.Uint(&c, &r.version)
	codec.Uint(&c, new(uint64(r.expires)))
	return c.Buf
}

func parseRecord(v store.Value) (record, error) {
	if v.Data == nil {
		return record{}, nil
	}
	version, n := binary.Uvarint(v.Data[min(1, len(v.Data)):])
	if n <= 0 || version == 0 {
		return record{}, store.ErrDamaged
	}
	expires, m := binary.Uvarint(v.Data[1+n:])
	if m <= 0 {
		return record{}, store.ErrDamaged
	}
	head := 1 + n + m
	return record{kv.Version(version), millis(expires), v.Data[0] == 1, v.Data[head:], v.Size - head}, nil
}

func (r *record) item(key string, now millis) wire.Item {
	return wire.Item{Key: key, Value: r.value, Size: int64(r.size), Version: r.version, TTL: r.ttl(now), Manifest: r.manifest}
}

// weight is what a record adds to its arc's size.
func weight(n name, size int) int64 { return int64(len(n.key) + size + 32) }
