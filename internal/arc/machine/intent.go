package machine

import (
	"cmp"
	"encoding/binary"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// intent is a transaction's hold on one key, and what it will do there if it commits. It
// is a record of its own at the key's position, so splits and snapshots carry it. Its value
// is the transaction's ID, whether it writes, and then the writes.
type intent struct {
	record
	id     wire.TxnID
	writes bool
}

func intentName(n name) name { return name{table: wire.Intents, position: n.position, key: n.key} }

// intentHead is the length of what precedes the writes. A record's head is enough to read it.
const intentHead = wire.TxnIDSize + 1

// intentWrites is the steps of one key that write, without their key and their checks.
type intentWrites []wire.TxnStep

func (w *intentWrites) Code(c *codec.Codec) { field.Code(c, w) }

func (w *intentWrites) Fields(c *codec.Codec) {
	field.Repeated(c, 1, (*[]wire.TxnStep)(w), wire.MaxSteps)
}

func encodeIntent(id wire.TxnID, steps []wire.TxnStep) []byte {
	writes := make(intentWrites, 0, 1)
	size := intentHead
	for _, s := range steps {
		if s.Action != wire.Hold {
			s.Key, s.Checks = "", nil
			writes = append(writes, s)
			size += len(s.Value) + 32
		}
	}
	value := codec.Append(make([]byte, 0, size), &id)
	return codec.Append(append(value, byte(min(len(writes), 1))), &writes)
}

// steps returns the writes of an intent that has been read whole.
func (i *intent) steps() (writes intentWrites, err error) {
	if codec.DecodeExact(i.value[intentHead:], &writes) != nil {
		return nil, store.ErrDamaged
	}
	return writes, nil
}

func parseIntent(rec record, err error) (intent, error) {
	if err != nil || !rec.exists() {
		return intent{}, err
	}
	if len(rec.value) < intentHead {
		return intent{}, store.ErrDamaged
	}
	id := wire.TxnID{Position: binary.BigEndian.Uint64(rec.value), Nonce: binary.BigEndian.Uint64(rec.value[8:])}
	return intent{record: rec, id: id, writes: rec.value[wire.TxnIDSize] != 0}, nil
}

// intent returns the one on a key, without all of its value.
func (m *Machine) intent(n name) (intent, error) {
	if n.table != wire.Users || !m.header.unfinished() {
		return intent{}, nil
	}
	return parseIntent(m.load(intentName(n), store.Head))
}

func (u *update) intent(n name, depth store.Depth) (intent, error) {
	if n.table != wire.Users || !u.header.unfinished() {
		return intent{}, nil
	}
	return parseIntent(u.get(intentName(n), depth))
}

// hides reports that a read must not return the record beneath the intent, because its
// transaction may have committed already. An intent that came after the read began is no
// reason to wait: the record was the key's just before. So no reader starves.
func (i *intent) hides(read *wire.Op) bool {
	own := read.Txn != nil && read.Txn.ID == i.id
	return i.writes && !read.Stale && !own && (read.Began == 0 || i.version <= read.Began)
}

func (m *Machine) waitForTransaction(read *wire.Op) Reading {
	next := *read
	next.Began = cmp.Or(next.Began, m.header.Version)
	return Reading{Result: wire.Result{Status: wire.Blocked}, Next: &next}
}
