package simring

import (
	"errors"
	"fmt"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	callers = 6
	// A key is given up after this many operations, or after a few of unknown
	// outcome, which keeps the checker's search small.
	opsPerKey, doubtsPerKey = 40, 3
)

type liveKey struct {
	name        string
	counter     bool
	ops, doubts int
	seen        kv.Version
}

// Registers is the workload of puts, gets, removes, conditions, counters and
// TTLs. Its history must be linearizable, up to a last read of every key.
func Registers(t *Trial) (check func() error) {
	w := &registers{Trial: t}
	if w.history.EarlyExpiry = 50 * time.Millisecond; !t.TrueClocks {
		w.history.EarlyExpiry = time.Hour
	}
	for range 4 {
		w.keys = append(w.keys, w.newKey())
	}
	for range callers {
		w.call()
	}
	return w.check
}

type registers struct {
	*Trial
	history   History
	keys, all []*liveKey
	values    int
}

func (w *registers) newKey() *liveKey {
	k := &liveKey{name: fmt.Sprint("register", len(w.all)), counter: w.Rand().IntN(4) == 0}
	w.all = append(w.all, k)
	return k
}

func (w *registers) draw(k *liveKey) kv.Op {
	rand := w.Rand()
	w.values++
	op := kv.Op{Kind: kv.Put, Key: k.name, Value: fmt.Append(nil, "v", w.values)}
	switch n := rand.IntN(20); {
	case n < 8:
		return kv.Op{Kind: kv.Get, Key: k.name}
	case k.counter:
		return kv.Op{Kind: kv.Add, Key: k.name, Delta: 1}
	case n < 10:
		return kv.Op{Kind: kv.Remove, Key: k.name}
	case n < 11:
		op.If = kv.IfAbsent
	case n < 14 && k.seen != 0:
		op.If, op.Version = kv.IfVersion, k.seen
	case n == 14:
		op.TTL = time.Duration(1+rand.IntN(400)) * time.Millisecond
		k.ops += opsPerKey / 8
	}
	return op
}

// call makes one operation, and goes on to the next when it ends or takes long.
func (w *registers) call() {
	if !w.Running() {
		return
	}
	p := w.AnyUp()
	if p == nil {
		w.After(100*time.Millisecond, w.call)
		return
	}
	i := w.Rand().IntN(len(w.keys))
	k := w.keys[i]
	op := w.draw(k)
	if k.ops++; k.ops >= opsPerKey || k.doubts >= doubtsPerKey {
		w.keys[i] = w.newKey()
	}
	end, waiting := w.history.Begin(op, w.Now()), true
	impatience := w.After(500*time.Millisecond, func() {
		waiting = false
		k.doubts++
		w.call()
	})
	p.Submit(wire.Op{Op: op}, func(result wire.Result) {
		end(result, w.Now())
		if result.Status == wire.OK {
			w.Acknowledged++
			if op.Kind != kv.Remove {
				k.seen = result.Version
			}
		}
		if impatience.Stop(); waiting {
			w.After(1+time.Duration(w.Rand().Int64N(int64(100*time.Millisecond))), w.call)
		}
	})
}

func (w *registers) check() error {
	for _, k := range w.all {
		op := kv.Op{Kind: kv.Get, Key: k.name}
		end := w.history.Begin(op, w.Now())
		p := w.AnyUp()
		result := p.Do(wire.Op{Op: op})
		if end(result, w.Now()); result.Status > wire.NotFound {
			return errors.Join(w.history.Check(), fmt.Errorf("the last read of %q, through %s, ended with status %d without %v\n%v", k.name, p.ID.Short(), result.Status, result.Missing, w.Ring))
		}
	}
	return w.history.Check()
}
