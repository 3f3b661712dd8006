package api

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/kringle/kringle/kv"
)

// holdWait is how long a client has to decide. The ring lets the keys go by then.
const holdWait = 2 * time.Second

// decision is the transaction that ends a hold, and where its outcome goes.
type decision struct {
	txn  kv.Txn
	done func(kv.TxnResult, error)
}

// startHold answers once writers of the keys wait, with the number that the client's
// transaction is to name. That is 0 if the store holds no keys.
func (p *pipe) startHold(id uint64, keys []string) {
	holder, ok := p.store.(kv.Holder)
	if !ok {
		p.reply(id, kv.Result{}, nil, nil)
		return
	}
	p.aside(id, func() {
		var decided decision
		answered := false
		result, err := holder.Hold(context.Background(), keys, func() kv.Txn {
			answered = true
			decided = p.awaitDecision(id)
			return decided.txn
		})
		if !answered {
			p.reply(id, kv.Result{}, err, nil)
		}
		if decided.done != nil {
			decided.done(result, err)
		}
	})
}

// awaitDecision returns an empty decision if none comes.
func (p *pipe) awaitDecision(id uint64) decision {
	// By chance, so that a number from an earlier connection names nothing here.
	number, arrival := kv.Version(rand.Uint64()|1), make(chan decision, 1)
	p.holds.Store(number, arrival)
	p.reply(id, kv.Result{Version: number}, nil, nil)
	select {
	case d := <-arrival:
		return d
	case <-time.After(holdWait):
	case <-p.reading.Done():
	}
	if _, unclaimed := p.holds.LoadAndDelete(number); unclaimed {
		return decision{}
	}
	return <-arrival
}

// transact runs a transaction as the end of a hold or, if that is over, by itself. It has
// the compares to be safe either way.
func (p *pipe) transact(hold kv.Version, d decision) {
	if hold != 0 {
		if arrival, ok := p.holds.LoadAndDelete(hold); ok {
			arrival.(chan decision) <- d
			return
		}
	}
	go func() { d.done(p.store.Transact(context.Background(), d.txn)) }()
}
