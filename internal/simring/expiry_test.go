package simring_test

import (
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

func TestOneWrongClockEndsNoKeyEarlyAndReordersNothing(t *testing.T) {
	for _, n := range []int{2, 3} {
		for _, skew := range []time.Duration{time.Hour, -time.Hour} {
			r := ringOf(t, n, arc.Config{})
			r.Peers[0].Node.Skew = skew
			fill(t, r, r.Peers[0], 100, "first")
			all(t, r, r.Peers[1], 100, func(key string) wire.Op {
				op := put(key, "second"+key)
				op.TTL = 20 * time.Second
				return op
			}, func(string, wire.Result) bool { return true })
			r.Run(19 * time.Second)
			verify(t, r, r.Peers[0], 100, "second")
			// With three voters the median is right, so they also end on time.
			if r.Run(2 * time.Second); n == 3 {
				expect(t, r.Peers[0], get("key1"), wire.NotFound)
			}
		}
	}
}

func TestTTLOutlivesMovesAndRestartsAndFreesTheRecord(t *testing.T) {
	r := ringOf(t, 1, small)
	op := put("k", "v")
	op.TTL = time.Minute
	version := expect(t, r.Peers[0], op, wire.OK).Version
	must(t, r.Grow(6))
	for _, p := range r.Peers {
		p.Crash()
		p.Start()
	}
	if ttl := expect(t, r.Peers[3], get("k"), wire.OK).TTL; ttl <= 0 || ttl >= time.Minute {
		t.Fatalf("TTL %v", ttl)
	}
	r.Run(time.Minute)
	watch := &wire.Watch{Within: wire.ArcOf(op.Position(), wire.MaxBits), Report: wire.Patterns{{Key: "k"}}}
	poll := wire.Op{Op: kv.Op{Kind: wire.Poll, Version: version}, From: watch.Within.First(), Watch: watch}
	if items := expect(t, r.Peers[3], poll, wire.OK).Items; len(items) == 0 || items[len(items)-1].Change != wire.Expired {
		t.Fatalf("nothing removed the unread key: %+v", items)
	}
}

func TestSlowAnswersEndNoKeyEarly(t *testing.T) {
	r := ringOf(t, 3, arc.Config{})
	expect(t, r.Peers[0], put("k", "old"), wire.OK)
	leader, _ := replicasOf(r, "k")
	usual := r.Fate
	r.Fate = func(_ *sim.Node, to guid.ID, _ proc.Message) (fate sim.Fate) {
		if to == leader.ID {
			fate.Late = 300 * time.Millisecond
		}
		return fate
	}
	for range 20 {
		expect(t, leader, get("k"), wire.OK)
	}
	op := put("k", "v")
	op.TTL = 2 * time.Second
	due := r.Now() + op.TTL
	expect(t, leader, op, wire.OK)
	r.Fate = usual
	for r.Now() < due-50*time.Millisecond {
		if leader.Do(get("k")).Status != wire.OK {
			t.Fatalf("the key ended %v early, though every clock is right", due-r.Now())
		}
	}
}
