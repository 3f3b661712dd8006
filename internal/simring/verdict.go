package simring

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// unreadKey gets a TTL and is never read, so only a sweep can take it off the disks.
const unreadKey = "unread"

// newsOfRoom is how long leaders may take to learn that a disk is no longer full.
const newsOfRoom = 3 * time.Second

func (w *registers) putUnread() {
	op := wire.Op{Op: kv.Op{Kind: kv.Put, Key: unreadKey, TTL: w.while()}}
	if p := w.AnyUp(); p != nil {
		p.Submit(op, func(result wire.Result) { w.unreadPut = result.Status == wire.OK })
	}
}

// noteSurvivors asks each peer what its own copy of an arc holds.
func (w *registers) noteSurvivors(a wire.Arc) {
	if slices.ContainsFunc(w.disaster.revived, a.Overlaps) {
		return // the copies may have writes from after the recovery
	}
	asked := w.Now()
	for _, k := range w.all {
		if !covers(k.name)(a) {
			continue
		}
		for _, p := range w.runningMembers() {
			p.Node.Do(func() {
				p.Core.Arcs.Do(wire.Op{Op: kv.Op{Kind: kv.Stat, Key: k.name, Stale: true}}, func(result wire.Result) {
					if w.Now() == asked {
						k.survived = max(k.survived, result.Version)
					}
				})
			})
		}
	}
}

func (w *registers) check() error {
	for _, k := range w.all {
		d := w.disaster
		if d == nil || !slices.ContainsFunc(d.revived, covers(k.name)) {
			continue
		}
		recovery := Recovery{Lost: d.lost, Began: d.began, Ended: cmp.Or(d.ended, w.Now()), Renumbers: !d.inPair, Survived: k.survived}
		if !slices.ContainsFunc(d.atRisk, covers(k.name)) {
			recovery.Complete = d.whole
		}
		w.history.Recovered(k.name, recovery)
	}
	err := w.useEveryKey()
	return errors.Join(w.history.Check(), err, w.checkSwept())
}

// useEveryKey wants the ring to serve reads and writes again.
func (w *registers) useEveryKey() error {
	if w.Faults["full disk"] > 0 {
		w.Run(newsOfRoom)
	}
	var ops []kv.Op
	for _, k := range w.all {
		ops = append(ops, kv.Op{Kind: kv.Get, Key: k.name})
	}
	for _, k := range w.keys {
		ops = append(ops, kv.Op{Kind: kv.Put, Key: k.name, Value: []byte("0")})
	}
	for _, op := range ops {
		p := w.AnyUp()
		result := w.do(p, op)
		// A peer with an old route sends its first write to a leader that is gone for good.
		if result.Status == wire.Unknown && (w.disaster != nil || len(w.byID) > len(w.Peers)) {
			result = w.do(p, op)
		}
		if result.Status > wire.NotFound {
			return fmt.Errorf("the last call of kind %d on %q, through %s, ended with status %d without %v\n%v",
				op.Kind, op.Key, p.ID.Short(), result.Status, result.Missing, w.Ring)
		}
	}
	return nil
}

func (w *registers) do(p *Peer, op kv.Op) wire.Result {
	end := w.begin(op)
	result := p.Do(wire.Op{Op: op})
	end(result)
	return result
}

func (w *registers) checkSwept() error {
	// To wait out a clock that is hours off would take most of the search's time.
	if !w.unreadPut || w.ClockError() > 10*time.Second {
		return nil
	}
	w.Seen["unread key swept"]++
	return w.await(func() (err error) {
		for _, p := range w.members() {
			p.Disk.records(func(key string, _ []byte) {
				if strings.HasSuffix(key, unreadKey) {
					err = fmt.Errorf("peer %s still holds a key whose TTL has ended", p.ID.Short())
				}
			})
		}
		return err
	}, time.Minute)
}
