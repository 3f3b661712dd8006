package trial

import (
	"reflect"
	"testing"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

func envelope(number int) *Envelope {
	m := coord.Message{Kind: "k", ID: coord.Number(1), Round: 2, Value: -3, Path: []guid.ID{coord.Number(4)}, Data: []byte{5}, Tick: 6, Seq: 7}
	return &Envelope{Message: m, Number: number, Sent: 8, Chain: 9}
}

func TestChannelsDeliverOnceAndInOrder(t *testing.T) {
	const count = 3 * window
	for seed := range uint64(10) {
		w, ids := sim.New(seed), []guid.ID{coord.Number(1), coord.Number(2)}
		w.Fate = func(*sim.Node, guid.ID, proc.Message) sim.Fate {
			r := w.Rand()
			broken := w.Now() > 50*time.Millisecond && w.Now() < 2*time.Second
			return sim.Fate{Lost: broken || r.IntN(10) == 0, Late: time.Duration(r.IntN(20) / 19 * 5e6), Again: time.Duration(r.IntN(10) / 9 * 1e8)}
		}
		var got [2]int
		for i, id := range ids {
			node := w.Add(id)
			c := newChannels(node, ids, func(_ guid.ID, e *Envelope) {
				if got[i]++; !reflect.DeepEqual(e, envelope(got[i])) {
					t.Fatalf("seed %d: message %d is %+v", seed, got[i], e)
				}
			})
			node.Run(c)
			for k := range count {
				node.After(time.Duration(k)*time.Millisecond, func() { c.send(ids[1-i], envelope(k+1)) })
			}
		}
		if !w.RunUntil(w.Idle, time.Minute) || got != [2]int{count, count} {
			t.Fatalf("seed %d: got %v of %d", seed, got, count)
		}
	}
}

func TestChannelsBoundTheirBacklog(t *testing.T) {
	peer := coord.Number(2)
	c := newChannels(sim.New(1).Add(coord.Number(1)), []guid.ID{peer}, nil)
	e, sent := envelope(1), 0
	for sent <= backlog && c.send(peer, e) {
		sent++
	}
	if c.close(peer); sent != backlog || c.queued != 0 {
		t.Errorf("it took %d messages, and keeps %d", sent, c.queued)
	}
}

// Whatever a member sends, a process may fail but its peer goes on.
func FuzzFrames(f *testing.F) {
	for algorithm := range Algorithms() {
		f.Add(uint8(algorithm), codec.Append(nil, &frame{Ack: 1, Seq: 1, Envelope: envelope(1)}))
	}
	ids := []guid.ID{coord.Number(1), coord.Number(2), coord.Number(3)}
	f.Fuzz(func(t *testing.T, algorithm uint8, data []byte) {
		all := Algorithms()
		plan, err := NewPlan(Spec{Algorithm: all[int(algorithm)%len(all)].Name}, ids)
		if err != nil {
			t.Fatal(err)
		}
		w := sim.New(1)
		p := newPart(plan, w.Add(ids[0]))
		p.poll(request{})
		p.channels.Receive(ids[1], data)
		if w.Run(time.Second); p.channels.queued < 0 {
			t.Error("more was acknowledged than sent")
		}
	})
}
