package simring_test

import (
	"slices"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

func TestRecoveryNamesTheTransactionsThatItMayTear(t *testing.T) {
	arcOf := func(key string) wire.Arc { return wire.ArcOf(wire.Position(wire.Users, key), 4) }
	// The last of a transaction's arcs decides it.
	names := numberedKeys(40)
	slices.SortFunc(names, func(a, b string) int { return arcOf(a).Compare(arcOf(b)) })
	names = slices.CompactFunc(names, func(a, b string) bool { return arcOf(a) == arcOf(b) })
	prepared, deciding, other := names[0], names[1], names[2]
	for _, c := range []struct {
		name string
		// The transaction stops before this step, and this key's arc is lost.
		before kv.Kind
		lost   string
		noCopy bool
		torn   bool
		keys   []string
	}{
		{"the commit may be lost", wire.Commit, deciding, false, true, []string{prepared}},
		{"the resolve may be lost", wire.Commit, prepared, false, true, []string{prepared}},
		{"the deciding arc is lost whole", wire.Resolve, deciding, true, true, []string{prepared}},
		{"the intent is lost with its arc", wire.Resolve, prepared, true, true, nil},
		{"the copy has the commit", wire.Resolve, deciding, false, false, nil},
		{"another arc is lost", wire.Commit, other, false, false, nil},
	} {
		var r *tasks
		stopped := false
		r = txnRing(t, 3, func(op *wire.Op) {
			if op.Kind == c.before && !stopped {
				stopped, op.Kind = true, kv.Stat // It is never sent.
				r.After(0, r.schedulers[r.Peers[0]].Close)
			}
		})
		r.schedulers[r.Peers[0]].Go(func(task keys.Task) { _, _ = task.Transact(putAll([]byte("v"), prepared, deciding)) })
		r.RunUntil(func() bool { return stopped }, time.Second)
		r.Run(200 * time.Millisecond)
		lost := []keys.LostArc{{Arc: arcOf(c.lost)}}
		if !c.noCopy {
			lost[0].Holder = r.Peers[2].ID
		}
		var torn []keys.TornTxn
		must(t, r.runOn(r.Peers[1], func(task keys.Task) error { torn = keys.Torn(task.Traces(lost), lost); return nil }))
		if len(torn) > 0 != c.torn || c.torn && (len(torn) != 1 || !slices.Equal(torn[0].Keys, c.keys)) {
			t.Errorf("%s: got %+v", c.name, torn)
		}
	}
}
