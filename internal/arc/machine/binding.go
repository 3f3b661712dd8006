package machine

import (
	"cmp"
	"errors"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// binding names the lease of a user's key. It is a record of its own at the key's position, so
// splits and snapshots carry it. The key's record has a flag, so that other keys never look.
type binding struct {
	wire.LeaseBinding
	name   name
	record record
}

func (u *update) binding(key name) (b binding, err error) {
	b.name = name{table: wire.Bindings, position: key.position, key: key.key}
	b.record, err = u.get(b.name, store.Whole)
	if err != nil {
		return b, err
	}
	return b, decodeValue(&b.record, &b.LeaseBinding)
}

// bind gives a key the lease that a put asks for, and reports whether it has one afterwards.
func (u *update) bind(key name, put *wire.Op, old *record) (leased bool, err error) {
	switch {
	case put.Binding != nil:
	case put.KeepTTL || !old.leased:
		return old.leased, nil
	default:
		return false, u.unbind(key)
	}
	b, err := u.binding(key)
	if err != nil || b.Lease == *put.Binding {
		return true, err
	}
	b.LeaseBinding = wire.LeaseBinding{Lease: *put.Binding, Made: u.header.Version + 1}
	u.set(b.name, &b.record, record{value: codec.Append(nil, &b.LeaseBinding), expires: expiresAfter(u.now, askAgainAfter)})
	u.unsettled = append(u.unsettled, wire.Unsettled{LeaseBinding: b.LeaseBinding, Key: key.key})
	return true, nil
}

func (u *update) unbind(key name) error {
	b, err := u.binding(key)
	if b.record.exists() {
		u.log(b.name, &b.record, record{}, wire.Removed)
	}
	return err
}

// confirm must not settle a later binding of the key, which nobody has checked.
func (u *update) confirm(n name, op *wire.Op, old *record) (Outcome, error) {
	var b wire.LeaseBinding
	err := decodeValue(old, &b)
	if err == nil && old.expires != 0 && b.Made == op.Version {
		u.set(n, old, record{value: old.value})
	}
	return Outcome{}, err
}

// removeLeased leaves a key alone that has been written since with another lease, or none.
func (u *update) removeLeased(n name, op *wire.Op, old *record) (Outcome, error) {
	b, err := u.binding(n)
	switch {
	case err != nil || b.Lease != *op.Binding:
		return Outcome{}, err
	case !old.leased:
		return Outcome{}, u.unbind(n) // A put has replaced a damaged record.
	case op.Kind == wire.ExpireLeased:
		return Outcome{Existed: true}, u.erase(n, old, wire.Expired)
	}
	return Outcome{Existed: true}, u.erase(n, old, wire.Removed)
}

// leasedPageBytes is small, because a lease's buckets are all read at once.
const leasedPageBytes = 16 << 10

// leasedPage gathers the keys of one lease in one bucket.
type leasedPage struct {
	wire.Result
	lease      wire.LeaseID
	room, seen int
	// position is that of the last binding seen.
	position uint64
	err      error
}

// readLeased waits for the intents in its bucket, since one may be a key of the lease whose
// transaction has committed.
func (m *Machine) readLeased(op wire.Op, now wire.Time) Job[Reading] {
	op.Began, op.BlockedAt = cmp.Or(op.Began, m.header.Version), ""
	region, mindIntents := m.Region(), m.header.unfinished()
	p := leasedPage{lease: *op.Binding, room: leasedPageBytes}
	p.Last = min(m.arc.Last(), wire.BucketOf(op.From).Last())
	visitIntent := func(n name, v store.Value) bool {
		var holder intent
		holder, p.err = parseIntent(parseRecord(v))
		if n.position <= p.Last && holder.hides(&op) {
			op.BlockedAt = n.key
		}
		return n.position <= p.Last && p.err == nil && op.BlockedAt == ""
	}
	job := newJob(m.config.Store.View(), func(view store.View) (_ Reading, err error) {
		if mindIntents {
			err = region.scan(view, name{table: wire.Intents, position: op.From}, store.Head, visitIntent)
		}
		if err == nil && p.err == nil && op.BlockedAt == "" {
			err = region.scan(view, name{table: wire.Bindings, position: op.From}, store.Whole, p.visit)
		}
		return Reading{Result: p.Result}, errors.Join(err, p.err)
	})
	return m.unlessBlocked(job, &op, op.From, now)
}

func (p *leasedPage) visit(n name, v store.Value) bool {
	if n.position > p.Last {
		return false
	}
	// The caller goes on from a position, so a page must not end inside one.
	if (p.room <= 0 || p.seen >= scanStride) && n.position != p.position {
		p.Last = n.position - 1
		return false
	}
	p.position = n.position
	p.seen++
	var b wire.LeaseBinding
	rec, err := parseRecord(v)
	p.err = errors.Join(err, decodeValue(&rec, &b))
	if b.Lease == p.lease {
		p.Items = append(p.Items, wire.Item{Key: n.key})
		p.room -= len(n.key) + recordOverhead
	}
	return p.err == nil
}
