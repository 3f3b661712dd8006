package machine

import (
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// decision is the record of how a transaction ended. Without one it is pending.
type decision struct {
	wire.Decision
	name   name
	record record
	inArc  bool
}

func (u *update) decision(id wire.TxnID) (d decision, err error) {
	d.name = name{table: wire.Decisions, position: id.Position, key: id.Key()}
	d.inArc = u.machine.arc.Contains(id.Position)
	if !d.inArc {
		return d, nil
	}
	d.record, err = u.get(d.name, store.Whole)
	if d.record.exists() && codec.Decode(d.record.value, &d.Decision) != nil {
		err = store.ErrDamaged
	}
	return d, err
}

func (u *update) decide(d *decision, next wire.Decision) {
	u.set(d.name, &d.record, record{value: codec.Append(nil, &next)})
	d.Decision = next
}

// keepAlive gives a pending decision a new version, which is the sign of life.
func (u *update) keepAlive(op *wire.Op) (Outcome, error) {
	d, err := u.decision(op.Txn.ID)
	if err == nil && d.inArc && d.State == wire.TxnPending {
		u.decide(&d, wire.Decision{State: wire.TxnPending})
	}
	return Outcome{}, err
}

// abort spares a transaction that has been kept alive since the caller looked.
func (u *update) abort(op *wire.Op) (Outcome, error) {
	d, err := u.decision(op.Txn.ID)
	if err != nil || !d.inArc {
		return Outcome{Status: wire.Invalid}, err
	}
	if d.State == wire.TxnPending && d.record.version == op.Version {
		u.decide(&d, wire.Decision{State: wire.TxnAborted})
	}
	return Outcome{Number: int64(d.State)}, nil
}

func (u *update) forget(op *wire.Op) (outcome Outcome, err error) {
	for _, id := range op.Txn.Finished {
		d, err := u.decision(id)
		switch {
		case err != nil:
			return Outcome{}, err
		case !d.inArc:
			outcome.Status = wire.Straddles
		case d.record.exists():
			u.log(d.name, &d.record, record{}, wire.Removed)
		}
		if d.State == wire.TxnAborted {
			u.header.Horizon = max(u.header.Horizon, d.record.version)
		}
	}
	return outcome, nil
}
