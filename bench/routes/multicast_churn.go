package routes

import (
	"encoding/binary"
	"time"

	"github.com/kringle/kringle/bench/progress"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/pubsub"
)

// listener is what one subscriber has had.
type listener struct {
	peer *peer
	// subscribed is zero until the subscription is established.
	subscribed, lastGap time.Duration
	got                 map[uint64]bool
}

type publication struct {
	began        time.Duration
	ended, taken bool
}

func (r *ring) listen(p *peer, key guid.ID) *listener {
	l := &listener{peer: p, got: map[uint64]bool{}}
	_, _ = p.scribe.Subscribe(key, func(e pubsub.Event) { // No peer is near its limit of channels.
		switch e.Kind {
		case pubsub.Subscribed:
			l.subscribed = r.Now()
		case pubsub.Gap:
			l.lastGap = r.Now()
		case pubsub.Message:
			l.got[binary.BigEndian.Uint64(e.Data)] = true
		}
	})
	return l
}

func (m Multicast) measureChurn(r *ring, res *MulticastResult) error {
	key := guid.Random(r.Rand())
	var listeners []*listener
	for _, n := range r.Rand().Perm(r.Nodes)[:res.Subscribers] {
		listeners = append(listeners, r.listen(r.ready[n], key))
	}
	r.pass(settle)
	churn := r.startChurn(m.MedianLife, func(p *peer) {
		p.startScribe()
		if r.Rand().IntN(100) < m.Percent {
			listeners = append(listeners, r.listen(p, key))
		}
	})
	messages := make([]publication, m.Duration/time.Second)
	bar := progress.New(r.Progress, "churning", len(messages))
	defer bar.Done()
	for i := 0; i < len(messages) && r.ctx.Err() == nil; i++ {
		if len(r.ready) == 0 {
			return errAllCrashed
		}
		from := r.pick()
		messages[i].began = r.Now()
		from.scribe.Publish(key, from.id, binary.BigEndian.AppendUint64(nil, uint64(i)), func(err error) {
			messages[i].ended, messages[i].taken = true, err == nil
		})
		r.pass(time.Second)
		bar.Set(i)
	}
	churn.stopped = true
	res.Crashes = churn.crashes
	r.pass(patience)
	for _, l := range listeners {
		l.count(messages, res)
	}
	return nil
}

func (l *listener) count(messages []publication, res *MulticastResult) {
	if l.peer.node.Crashed() {
		return
	}
	for i, message := range messages {
		// A subscription that was never established is owed every message.
		if !message.ended || message.began < l.subscribed {
			continue
		}
		res.Due++
		if l.got[uint64(i)] {
			res.Delivered++
		} else if message.taken && l.lastGap < message.began {
			res.Untold++
		}
	}
}
