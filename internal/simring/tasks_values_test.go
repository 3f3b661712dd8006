package simring_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// callsPerKey keeps the checker's search small, even if all have unknown outcomes.
const callsPerKey = 12

// bigValues writes and reads big values while collectors are at work.
type bigValues struct {
	*tasks
	history simring.History
	calls   int
	seen    map[string]kv.Version
}

func (t *tasks) values() func() error {
	w := &bigValues{tasks: t, seen: map[string]kv.Version{}}
	t.every(120*time.Millisecond, w.call)
	t.every(2*time.Second, func(_ *simring.Peer, task keys.Task) { _ = task.Sweep(0, math.MaxUint64) })
	return w.checkValues
}

func valueKey(call int) string { return fmt.Sprint("value/", call/callsPerKey) }

func (w *bigValues) call(_ *simring.Peer, task keys.Task) {
	op := kv.Op{Kind: pickOf(w.tasks, kv.Get, kv.Get, kv.Get, kv.Put, kv.Put, kv.Put, kv.Put, kv.Remove), Key: valueKey(w.calls)}
	if w.calls++; op.Kind == kv.Put {
		op.Value = bytes.Repeat(fmt.Appendf(nil, "%04d", w.calls), pickOf(w.tasks, 1, 10, 20, 80))
		if version := w.seen[op.Key]; version != 0 && w.calls%4 == 0 {
			op.If, op.Version = kv.IfVersion, version
		}
	}
	_ = w.record(task, op)
}

func pickOf[T any](t *tasks, from ...T) T { return from[t.Rand().IntN(len(from))] }

func (w *bigValues) record(task keys.Task, op kv.Op) error {
	end := w.history.Begin(op, w.Now())
	r, err := task.Do(op)
	end(simring.ResultOf(r, err), w.Now())
	if err == nil && op.Kind == kv.Put {
		w.seen[op.Key] = r.Version
	}
	if err == nil && len(op.Value) > chunkSize {
		w.done["big put"]++
	}
	if len(r.Value) > chunkSize {
		w.done["big get"]++
	}
	return err
}

// checkValues lets broken uploads expire, sweeps, and wants exactly the chunks of
// the values that are left.
func (w *bigValues) checkValues() error {
	w.Run(35 * time.Second)
	want := 0
	err := w.run(func(task keys.Task) error {
		if err := task.Sweep(0, math.MaxUint64); err != nil {
			return err
		}
		for call := 0; call < w.calls; call += callsPerKey {
			if err := w.record(task, kv.Op{Key: valueKey(call)}); err != nil && !errors.Is(err, kv.ErrNotFound) {
				return fmt.Errorf("the last read of %s: %w", valueKey(call), err)
			}
		}
		const payload = chunkSize - 4
		for e, err := range task.List("") {
			if err != nil {
				return err
			}
			if e.Size > chunkSize {
				want += int(e.Size+payload-1) / payload
			}
		}
		return nil
	})
	if err = errors.Join(err, w.history.Check()); err != nil || w.ClockError() > 0 {
		return err // Under wrong clocks, an upload may take hours to expire.
	}
	chunks := 0
	for from, more := uint64(0), true; more; more = from != 0 {
		r := w.AnyUp().Do(wire.Op{Op: kv.Op{Kind: wire.Scan}, Table: wire.Chunks, From: from})
		if r.Status != wire.OK {
			return fmt.Errorf("counting chunks ended with status %d", r.Status)
		}
		chunks, from = chunks+len(r.Items), r.Last+1
	}
	if chunks != want {
		return fmt.Errorf("%d chunks are stored for values that have %d", chunks, want)
	}
	return nil
}
