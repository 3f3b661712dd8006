package machine

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// record is a key's value and what is known about it. On disk it is a byte of
// flags, the version and the time of expiry as varints, and then the value.
type record struct {
	version  kv.Version  // 0 if the key is absent
	expires  wire.Millis // 0 if it never does
	manifest bool
	leased   bool   // it has a record in Bindings
	value    []byte // only its head, after a read of that depth
	size     int
}

const (
	manifestFlag = 1 << iota
	leasedFlag
)

func (r *record) exists() bool { return r.version != 0 }

func (r *record) expired(now wire.Time) bool { return r.expires != 0 && r.expires <= now.Earlier }

// ttl is never 0 for a key that expires, because 0 means that it does not.
func (r *record) ttl(now wire.Time) time.Duration {
	if r.expires == 0 {
		return 0
	}
	const longest = wire.Millis(math.MaxInt64 / time.Millisecond)
	return time.Duration(min(max(1, r.expires-now.Later), longest)) * time.Millisecond
}

// expiresAfter rounds up, so that no key ends early.
func expiresAfter(now wire.Time, ttl time.Duration) wire.Millis {
	if ttl == 0 {
		return 0
	}
	return now.Later + wire.Millis((ttl+time.Millisecond-1)/time.Millisecond)
}

// prefix returns what precedes the value on disk, with room for more.
func (r *record) prefix(room int) []byte {
	buf := make([]byte, 1, 16+room)
	if r.manifest {
		buf[0] = manifestFlag
	}
	if r.leased {
		buf[0] |= leasedFlag
	}
	buf = binary.AppendUvarint(buf, uint64(r.version))
	return binary.AppendUvarint(buf, uint64(r.expires))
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
	prefix := 1 + n + m
	manifest, leased := v.Data[0]&manifestFlag != 0, v.Data[0]&leasedFlag != 0
	return record{kv.Version(version), wire.Millis(expires), manifest, leased, v.Data[prefix:], v.Size - prefix}, nil
}

func (r *record) item(key string, now wire.Time) wire.Item {
	return wire.Item{
		Key: key, Value: r.value, Size: int64(r.size), Version: r.version,
		TTL: r.ttl(now), ExpireAt: int64(r.expires), Manifest: r.manifest, Leased: r.leased,
	}
}

func (m *Machine) load(n name, depth store.Depth) (record, error) {
	if rec, known := m.recallUnfinished(n, depth); known {
		return rec, nil
	}
	v, err := m.config.Store.Get(m.header.Space.recordKey(n), depth)
	if err != nil {
		return record{}, err
	}
	return parseRecord(v)
}
