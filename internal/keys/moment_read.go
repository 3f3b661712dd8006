package keys

import (
	"fmt"
	"math"
	"sort"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/keys/task"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// stallAfter is how long a moment is kept for a task that reads none of it. Its views keep
// all members from freeing room.
const stallAfter = time.Minute

var (
	errStalled = fmt.Errorf("%w: the export's reader took nothing for a minute, so the ring has let go of its moment; export to a faster place",
		kv.ErrUnavailable)
	errMomentLost = fmt.Errorf("%w: a peer that kept part of the export's moment has restarted, lost touch, found damage or run short of room; export again",
		kv.ErrUnavailable)
)

// pinnedRuntime turns a task's reads into reads of a moment.
type pinnedRuntime struct {
	task.Runtime
	*moment
	// readAt is the time of the latest read.
	readAt  atomic.Int64
	stalled atomic.Bool
	// lost says that some view is gone, and silent is a holder that has not answered.
	lost   bool
	silent *arcState
}

var pinnedKinds = map[kv.Kind]kv.Kind{kv.Get: wire.PinnedGet, kv.Stat: wire.PinnedStat, wire.Scan: wire.PinnedScan}

// Start implements task.Runtime.
func (p *pinnedRuntime) Start(op wire.Op, done func(wire.Result)) {
	p.readAt.Store(int64(p.Now()))
	op.From, op.Kind = op.Position(), pinnedKinds[op.Kind]
	s := &p.arcs[sort.Search(len(p.arcs), func(i int) bool { return p.arcs[i].arc.Last() >= op.From })]
	p.Runtime.Start(p.at(*s, op), func(r wire.Result) {
		p.lost = p.lost || r.Status == wire.Aborted
		if r.Status == wire.Unavailable {
			p.silent = s
		} else if p.silent == s {
			p.silent = nil
		}
		done(r)
	})
}

// atOneMoment gives read a task whose Gets, Stats and Scans see the ring as of one moment,
// beneath any intents. It may do nothing else.
func (t Task) atOneMoment(read func(Task) error) error {
	m, err := t.pinMoment()
	if err != nil {
		return err
	}
	p := &pinnedRuntime{Runtime: t.rt, moment: m}
	p.readAt.Store(int64(t.Now()))
	stop := t.spawn(p.keep)
	defer stop()
	// This task may have been stopped by then, and could start nothing.
	defer func() { t.spawn(func(t Task) { t.tellHolders(m, wire.Unpin) }) }()
	return p.explain(read(Task{p, t.shared}))
}

func (p *pinnedRuntime) keep(t Task) {
	for t.Sleep(wire.PinLease/5) == nil {
		if t.Now()-time.Duration(p.readAt.Load()) > stallAfter {
			p.stalled.Store(true)
			t.tellHolders(p.moment, wire.Unpin)
			return
		}
		t.tellHolders(p.moment, wire.KeepPins)
	}
}

func (p *pinnedRuntime) explain(err error) error {
	switch {
	case err == nil:
	case p.lost && p.stalled.Load():
		return errStalled
	case p.lost:
		return errMomentLost
	case p.silent != nil:
		return fmt.Errorf("%w: peer %s keeps part of the export's moment, and does not answer; export again", kv.ErrUnavailable, p.silent.holder.Short())
	}
	return err
}

// committedIntents visits the writes that transactions had committed at a moment, but not
// yet made. A decision stays until its last intent has gone, so the moment has both.
func (t Task) committedIntents(visit func(*wire.Item) error) error {
	committed := map[string]bool{}
	err := t.eachRecord(wire.Decisions, func(item *wire.Item) error {
		var d wire.Decision
		if err := codec.Decode(item.Value, &d); err != nil {
			return fmt.Errorf("%w: the record of a transaction is unreadable: %w", kv.ErrUnavailable, err)
		}
		if d.State == wire.TxnCommitted {
			committed[item.Key] = true
		}
		return nil
	})
	if err != nil || len(committed) == 0 {
		return err
	}
	return t.eachRecord(wire.Intents, func(item *wire.Item) error {
		if len(item.Value) < wire.TxnIDSize || !committed[string(item.Value[:wire.TxnIDSize])] {
			return nil
		}
		item.Value = item.Value[wire.TxnIDSize:]
		return visit(item)
	})
}

func (t Task) eachRecord(table wire.Table, visit func(*wire.Item) error) error {
	for page, err := range t.pages(wire.Op{Op: kv.Op{Kind: wire.Scan}, Table: table, Values: true}, math.MaxUint64) {
		for i := 0; i < len(page) && err == nil; i++ {
			err = visit(&page[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}
