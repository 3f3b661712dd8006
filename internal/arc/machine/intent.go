package machine

import (
	"cmp"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// intent is a transaction's hold on one key, and what it will do there if it commits. It
// is a record of its own at the key's position, so splits and snapshots carry it. Its value
// is the transaction's ID, the action, the TTL, and then the key's next value.
type intent struct {
	record
	id   wire.TxnID
	step wire.TxnStep
}

func ofTransactions(table wire.Table) bool { return table == wire.Intents || table == wire.Decisions }

func intentName(n name) name { return name{table: wire.Intents, position: n.position, key: n.key} }

func (i *intent) Code(c *codec.Codec) {
	i.id.Code(c)
	codec.Uint(c, &i.step.Action)
	codec.Int(c, &i.step.TTL)
	c.Flags(&i.step.KeepTTL)
	// The rest has no length, so that a record's head is enough to read all else.
	if c.Reading() {
		i.step.Value, c.Buf = c.Buf, nil
	} else {
		c.Buf = append(c.Buf, i.step.Value...)
	}
}

func parseIntent(rec record, err error) (intent, error) {
	if err != nil || !rec.exists() {
		return intent{}, err
	}
	i := intent{record: rec}
	if codec.Decode(rec.value, &i) != nil {
		return intent{}, store.ErrDamaged
	}
	return i, nil
}

// unfinished is false if the arc surely has no intent and no decision. Then single
// operations pay nothing for transactions.
func (h *Header) unfinished() bool { return h.Size.Unfinished != 0 || h.Size.Estimated }

// Unfinished reports that transactions may have left something in the arc.
func (m *Machine) Unfinished() bool { return m.header.unfinished() }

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
	return i.step.Action != wire.Hold && !read.Stale && !own && (read.Began == 0 || i.version <= read.Began)
}

func (m *Machine) waitForTransaction(read *wire.Op) Reading {
	next := *read
	next.Began = cmp.Or(next.Began, m.header.Version)
	return Reading{Result: wire.Result{Status: wire.Blocked}, Next: &next}
}
