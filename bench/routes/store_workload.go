package routes

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const valueSize = 1000

// workload is a ring with keys, and the last acknowledged version of each.
type workload struct {
	*ring
	versions []kv.Version
	value    []byte
}

func keyName(i int) string { return "key" + strconv.Itoa(i) }

// fill puts each key once.
func fill(r *ring, keys int) (*workload, error) {
	w := &workload{ring: r, versions: make([]kv.Version, keys), value: make([]byte, valueSize)}
	ended, failed := 0, 0
	for i := range keys {
		w.submit(kv.Put, i, func(result wire.Result) {
			ended++
			if result.Status != wire.OK {
				failed++
			}
		})
	}
	if !r.await(func() bool { return ended == keys }) || failed > 0 {
		return nil, errors.Join(r.ctx.Err(), fmt.Errorf("%d of the first puts failed", keys-ended+failed))
	}
	return w, nil
}

// submit makes an operation through any ready peer. done is not called if that crashes first.
func (w *workload) submit(kind kv.Kind, key int, done func(wire.Result)) {
	op := wire.Op{Op: kv.Op{Kind: kind, Key: keyName(key)}}
	if kind == kv.Put {
		op.Value = w.value
	}
	p := w.pick()
	p.node.After(0, func() {
		p.store.Do(op, func(result wire.Result) {
			if kind == kv.Put && result.Status == wire.OK {
				w.versions[key] = max(w.versions[key], result.Version)
			}
			done(result)
		})
	})
}

// operate gets or puts a random key, and counts the outcome.
func (w *workload) operate(res *StoreResult, took *[]time.Duration) {
	kind := [...]kv.Kind{kv.Get, kv.Put}[w.Rand().IntN(2)]
	key := w.Rand().IntN(len(w.versions))
	began, least := w.Now(), w.versions[key]
	w.submit(kind, key, func(result wire.Result) {
		res.Operations++
		switch {
		case result.Status == wire.NotFound, result.Status == wire.OK && result.Version < least:
			res.Wrong++
		case result.Status == wire.OK:
			res.Served++
			*took = append(*took, w.Now()-began)
		}
	})
}

// stopped counts the keys in arcs without a majority, and those of them without any copy.
func (w *workload) stopped() (stopped, lost int) {
	outages := arc.Survey(w.copies())
	for key := range w.versions {
		position := wire.Position(wire.Users, keyName(key))
		i := slices.IndexFunc(outages, func(o arc.Outage) bool { return o.Arc.Contains(position) })
		if i < 0 {
			continue
		}
		stopped++
		if outages[i].Holder.IsZero() {
			lost++
		}
	}
	return stopped, lost
}
