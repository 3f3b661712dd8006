package simring

import (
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

// operation is a kind of call. The workload fills in the key and the operands.
type operation struct {
	name string
	kv.Op
	expires bool
}

var (
	get       = operation{name: "get", Op: kv.Op{Kind: kv.Get}}
	put       = operation{name: "put", Op: kv.Op{Kind: kv.Put}}
	remove    = operation{name: "remove", Op: kv.Op{Kind: kv.Remove}}
	add       = operation{name: "add", Op: kv.Op{Kind: kv.Add, Delta: 1}}
	addTTL    = operation{name: "add with a TTL", Op: kv.Op{Kind: kv.Add, Delta: 1}, expires: true}
	ifAbsent  = operation{name: "put if absent", Op: kv.Op{Kind: kv.Put, If: kv.IfAbsent}}
	ifPresent = operation{name: "put if present", Op: kv.Op{Kind: kv.Put, If: kv.IfPresent}}
	ifVersion = operation{name: "put if version", Op: kv.Op{Kind: kv.Put, If: kv.IfVersion}}
	keepTTL   = operation{name: "put that keeps the TTL", Op: kv.Op{Kind: kv.Put, KeepTTL: true}}
	persist   = operation{name: "touch with no TTL", Op: kv.Op{Kind: kv.Touch}}
	touch     = operation{name: "touch", Op: kv.Op{Kind: kv.Touch}, expires: true}
	putTTL    = operation{name: "put with a TTL", Op: kv.Op{Kind: kv.Put}, expires: true}
	acquire   = operation{name: "put if absent, with a TTL", Op: kv.Op{Kind: kv.Put, If: kv.IfAbsent}, expires: true}

	plainUse = []operation{get, get, get, get, get, get, put, put, put, put, remove, ifAbsent, ifPresent, ifVersion, ifVersion}
	// Each key is put to one use. A lease is seldom overwritten, so it lives to expire.
	uses = [][]operation{
		plainUse,
		append([]operation{putTTL, keepTTL, touch, persist}, plainUse...),
		{get, get, get, get, add, add, add, add, addTTL, addTTL, touch, remove},
		{get, get, get, get, get, get, get, get, acquire, acquire, acquire, keepTTL, touch},
	}
)

type liveKey struct {
	name        string
	use         []operation
	ops, doubts int
	// seen is the last version that a caller saw, and survived one that outlived a disaster.
	seen, survived kv.Version
}

// Registers is the workload of puts, gets, removes, conditions, counters and
// TTLs. Its history must be linearizable, up to a last read of every key.
func Registers(t *Trial) (check func() error) {
	w := &registers{Trial: t}
	t.onRevival = w.noteSurvivors
	for range 4 {
		w.keys = append(w.keys, w.newKey())
	}
	for range callers {
		w.call()
	}
	w.After(upTo(w.Rand(), faultsLast), w.putUnread)
	return w.check
}

type registers struct {
	*Trial
	history History
	// keys are those in use, of all.
	keys, all []*liveKey
	values    int
	// unreadPut says that the put of unreadKey was acknowledged.
	unreadPut bool
}

func (w *registers) newKey() *liveKey {
	k := &liveKey{name: fmt.Sprint("register", len(w.all)), use: pick(w.Rand(), uses...)}
	w.all = append(w.all, k)
	return k
}

func (w *registers) draw(k *liveKey) operation {
	op := pick(w.Rand(), k.use...)
	if op.If == kv.IfVersion && k.seen == 0 {
		op = put
	}
	op.Key = k.name
	if op.Kind == kv.Put {
		w.values++
		op.Value = fmt.Append(nil, "v", w.values)
	}
	if op.If == kv.IfVersion {
		op.Version = k.seen
	}
	if op.expires {
		op.TTL = byMagnitude(w.Rand(), 7)
	}
	return op
}

// begin notes a call in the history, and returns how to note its end.
func (w *registers) begin(op kv.Op) func(wire.Result) {
	end := w.history.Begin(op, w.Now())
	return func(result wire.Result) {
		w.history.Early, w.history.Late = w.clocks.early(), w.clocks.late()
		end(result, w.Now())
	}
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
	k.ops++
	if k.ops >= opsPerKey || k.doubts >= doubtsPerKey {
		w.keys[i] = w.newKey()
	}
	end, waiting := w.begin(op.Op), true
	timeout := w.After(500*time.Millisecond, func() {
		waiting = false
		k.doubts++
		w.call()
	})
	p.Submit(wire.Op{Op: op.Op}, func(result wire.Result) {
		end(result)
		timeout.Stop()
		switch result.Status {
		case wire.OK:
			w.Seen[op.name]++
		case wire.TooNew:
			w.Seen["refusal of a feature that is too new"]++
		}
		if result.Status == wire.OK && op.Kind != kv.Remove {
			k.seen = result.Version
		}
		if waiting {
			w.After(1+upTo(w.Rand(), 150*time.Millisecond), w.call)
		}
	})
}
