package simring_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

// watchedRing is a ring without faults whose peers run tasks.
type watchedRing struct {
	*tasks
	t *testing.T
}

func watchedRingOf(t *testing.T, n int, config arc.Config, level wire.Level) watchedRing {
	t.Helper()
	r := watchedRing{withTasks(&simring.Trial{Ring: simring.New(1, core.Config{Arcs: config})}, nil, nil), t}
	t.Cleanup(r.close)
	r.NewLevel = func() wire.Level { return level }
	must(t, r.Grow(n))
	return r
}

// watching is a watch in the background.
type watching struct {
	events []kv.Event
	err    error
	stop   func()
	// pause makes it sleep after each event.
	pause time.Duration
}

func (r watchedRing) start(p *simring.Peer, key string, o kv.WatchOptions) *watching {
	w := &watching{}
	w.stop = r.schedulers[p].Go(func(task keys.Task) {
		for e, err := range task.WatchWith(key, o) {
			w.err = err
			if err == nil {
				w.events = append(w.events, e)
				_ = task.Sleep(w.pause)
			}
		}
	})
	return w
}

// watch returns once the watch is established.
func (r watchedRing) watch(p *simring.Peer, key string, o kv.WatchOptions) *watching {
	r.t.Helper()
	w := r.start(p, key, o)
	r.await(w, kv.Watching, 1, time.Minute)
	return w
}

func (w *watching) count(kind kv.EventKind) (n int) {
	for _, e := range w.events {
		if e.Kind == kind {
			n++
		}
	}
	return n
}

func (w *watching) token() string { return w.events[len(w.events)-1].Token }

func (r watchedRing) await(w *watching, kind kv.EventKind, n int, limit time.Duration) {
	r.t.Helper()
	if !r.Wait(func() bool { return w.count(kind) >= n }, limit) || w.count(kind) > n || kind != kv.Gap && w.count(kv.Gap) > 0 {
		r.t.Fatalf("a watch had %d events %q and %d gaps (%v), want %d", w.count(kind), kind, w.count(kv.Gap), w.err, n)
	}
}

func (r watchedRing) restartAll() {
	for _, p := range r.Peers {
		p.Crash()
	}
	for _, p := range r.Peers {
		p.Start()
	}
	must(r.t, r.Settle(time.Minute))
}

// counting counts the messages that match, while f runs.
func (r watchedRing) counting(match func(proc.Message) bool, f func()) (n int) {
	r.Trace = func(_ *sim.Node, _ guid.ID, m proc.Message) {
		if match(m) {
			n++
		}
	}
	f()
	r.Trace = nil
	return n
}

var allKeys = kv.WatchOptions{Prefix: true}

func since(w *watching) kv.WatchOptions { return kv.WatchOptions{Prefix: true, Since: w.token()} }

func TestWatchResumesAfterSplitsMovesAndARestartOfAll(t *testing.T) {
	config := small
	config.Limits.ArcBytes = 1 << 10
	r := watchedRingOf(t, 3, config, 0)
	first := r.watch(r.Peers[0], "key", allKeys)
	first.stop()
	fill(t, r.Ring, r.Peers[1], 600, "a")
	must(t, r.Grow(4))
	fill(t, r.Ring, r.Peers[1], 600, "b")
	for _, p := range slices.Clone(r.Peers[:3]) {
		p.Leave(func(err error) { must(t, err) })
		must(t, r.Settle(time.Minute))
	}
	r.Run(2 * time.Second)
	r.restartAll()
	guest := r.AddGuest()
	must(t, r.Settle(time.Minute))
	w := r.watch(guest, "key", since(first))
	r.await(w, kv.Written, 1200, time.Minute)
	// Every token leads on to just the events after it, wherever it is taken.
	for _, i := range []int{1, 333, 1199} {
		rest := r.watch(r.Peers[i%4], "key", kv.WatchOptions{Prefix: true, Since: " " + w.events[i].Token + "\r\n"})
		r.await(rest, kv.Written, 1200-i, time.Minute)
		if !slices.EqualFunc(rest.events[1:], w.events[i+1:], func(a, b kv.Event) bool { return a.Key == b.Key && a.Version == b.Version }) {
			t.Fatalf("other events follow token %d than followed its event", i)
		}
	}
}

func TestIdleWatchWakesNoArc(t *testing.T) {
	r := watchedRingOf(t, 5, arc.Config{}, 0)
	guest := r.AddGuest()
	must(t, r.Settle(time.Minute))
	idle := func() { r.Run(time.Minute) }
	ofArcs := func(m proc.Message) bool { _, raft := m.(*wire.Raft); return raft || ofOneArc(m) }
	idle()
	// Leaders look after their arcs now and then in any case.
	before := r.counting(ofArcs, idle)
	for i := range 50 {
		r.watch(guest, fmt.Sprint("key", i), kv.WatchOptions{Prefix: i%2 == 0})
	}
	r.Run(5 * time.Second)
	if n := r.counting(ofArcs, idle); n > before*5/4 {
		t.Errorf("arcs sent %d messages in a minute, and %d without watches", n, before)
	}
	if n := r.counting(func(m proc.Message) bool { _, ok := m.(*wire.Renew); return ok }, idle); n > 5*61 {
		t.Errorf("%d renewals went to five peers in a minute", n)
	}
	if n := r.counting(ofOneArc, func() { expect(t, r.Peers[0], put("other", "v"), wire.OK); idle() }); n > 0 {
		t.Errorf("a write of another key made watches send %d messages", n)
	}
}

func TestIdleWatchNoticesThatALeaderIsGone(t *testing.T) {
	for name, end := range map[string]func(watchedRing, *simring.Peer){
		"killed":    func(_ watchedRing, p *simring.Peer) { p.Kill() },
		"silent":    func(_ watchedRing, p *simring.Peer) { p.Crash() },
		"restarted": func(_ watchedRing, p *simring.Peer) { p.Crash(); p.Start() },
		"stopped":   func(_ watchedRing, p *simring.Peer) { p.Stop() },
		"cut off from the members alone": func(r watchedRing, p *simring.Peer) {
			r.Cut([]*simring.Peer{p}, r.Peers[1:3])
			r.Cut(r.Peers[1:3], []*simring.Peer{p})
		},
		"deposed unawares": func(r watchedRing, p *simring.Peer) {
			// It sleeps through the election, never hears from a new leader, and suspects nobody.
			usual, awakeAt := r.Fate, r.Now()+4*time.Second
			r.Fate = func(from *sim.Node, to guid.ID, message proc.Message) sim.Fate {
				m, raft := message.(*wire.Raft)
				_, addressed := message.(wire.Addressed)
				_, asks := message.(*wire.Request)
				fate, ofLeader := usual(from, to, message), raft && (m.Type == pb.MsgApp || m.Type == pb.MsgHeartbeat)
				fate.Lost = to == p.ID && (ofLeader || (addressed || asks) && r.Now() < awakeAt)
				return fate
			}
			for i := range 100 {
				r.Peers[1].Submit(get(fmt.Sprint(i)), func(wire.Result) {})
			}
			r.Run(4 * time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := watchedRingOf(t, 3, arc.Config{}, 0)
			guest := r.AddGuest()
			must(t, r.Settle(time.Minute))
			w := r.watch(guest, "key", allKeys)
			r.Run(10 * time.Second)
			end(r, r.Peers[0])
			began := r.Now()
			fill(t, r.Ring, r.Peers[1], 100, "")
			r.await(w, kv.Written, 100, 8*time.Second-(r.Now()-began))
			t.Log("all was reported after", r.Now()-began)
		})
	}
}

func TestHistoryIsBoundedInSizeAndTime(t *testing.T) {
	config := small
	config.Limits.ArchiveBytes, config.Limits.FollowFor = 10<<10, time.Minute
	r := watchedRingOf(t, 3, config, 0)
	p, value := r.Peers[0], strings.Repeat("v", 900)
	write := func(n int) {
		for range n {
			expect(t, p, put("key", value), wire.OK)
		}
		r.Run(3 * time.Second)
	}
	write(20)
	if n := archived(p); n > 0 {
		t.Fatalf("%d changes that nobody watches are on disk", n)
	}
	quiet, w := r.watch(p, "quiet", allKeys), r.watch(p, "key", allKeys)
	write(100)
	r.restartAll()
	if n := archived(p); n < 10 || n > 16 {
		t.Fatalf("%d changes of 1 KB are on disk, with a limit of 10 KB", n)
	}
	resume := func(key string, after kv.Event) *watching {
		w := r.start(p, key, kv.WatchOptions{Prefix: true, Since: after.Token})
		r.Run(time.Second)
		w.stop()
		return w
	}
	r.await(resume("key", w.events[90]), kv.Written, 10, 0)
	r.await(resume("key", w.events[80]), kv.Gap, 1, 0)
	r.await(resume("quiet", quiet.events[0]), kv.Watching, 1, 0)

	r.Run(55 * time.Second)
	write(5)
	r.restartAll()
	r.await(resume("key", w.events[100]), kv.Written, 5, 0)
	r.Run(2 * time.Minute)
	write(5)
	if n := archived(p); n > 0 {
		t.Fatalf("%d changes are on disk long after the last watch", n)
	}
	r.restartAll()
	r.await(resume("key", w.events[100]), kv.Gap, 1, 0)
}

func archived(p *simring.Peer) int { return p.Disk.Count(wire.Archive) }

func TestSlowWatchMissesNothingAndHoldsUpNobody(t *testing.T) {
	r := watchedRingOf(t, 1, arc.Config{}, 0)
	p := r.Peers[0]
	slow, fast := r.watch(p, "key", allKeys), r.watch(p, "key", allKeys)
	slow.pause = 10 * time.Second
	// That is more than its queue takes.
	fill(t, r.Ring, p, 150, strings.Repeat("v", 60<<10))
	r.await(fast, kv.Written, 150, time.Second)
	slow.pause = 0
	polls := 0
	r.meddle = func(op *wire.Op) {
		if op.Kind == wire.Poll {
			polls++
		}
	}
	r.await(slow, kv.Written, 150, time.Minute)
	if polls == 0 {
		t.Error("the slow watch was never left to read for itself")
	}
}

func TestManyWatchesShareStreams(t *testing.T) {
	r := watchedRingOf(t, 3, arc.Config{}, 0)
	guest := r.AddGuest()
	must(t, r.Settle(time.Minute))
	watches := make([]*watching, 4000)
	asked := r.counting(ofOneArc, func() {
		for i := range watches {
			watches[i] = r.start(guest, fmt.Sprint("key", i, "/"), kv.WatchOptions{Prefix: i%2 == 0})
		}
		r.await(watches[len(watches)-1], kv.Watching, 1, time.Second)
		r.Run(time.Second)
	})
	told := r.counting(ofOneArc, func() {
		for i := 0; i < len(watches); i += 41 {
			expect(t, r.Peers[0], put(fmt.Sprint("key", i, "/"), "v"), wire.OK)
		}
		r.Run(time.Second)
	})
	if asked > 100 || told > 2*98 {
		t.Errorf("%d messages started the watches, and %d told them of 98 writes", asked, told)
	}
	for i, w := range watches {
		r.await(w, kv.Written, 1-min(1, i%41), 0)
	}
}

func TestTokensOfManyArcs(t *testing.T) {
	r := watchedRingOf(t, 1, arc.Config{Limits: arc.Limits{ArcBytes: 400}}, 0)
	p := r.Peers[0]
	fill(t, r.Ring, p, 2000, "")
	r.Run(20 * time.Second)
	must(t, r.Settle(time.Minute))
	w := r.watch(p, "key", kv.WatchOptions{Prefix: true, Initial: true})
	r.await(w, kv.Present, 2000, 0)
	arcs := len(p.Core.Arcs.Copies())
	t.Logf("a token of %d arcs has %d characters", arcs, len(w.token()))
	if arcs < 200 || len(w.token()) > 4*arcs {
		t.Fatal("that is too few arcs, or too long")
	}
	w.stop()
	fill(t, r.Ring, p, 300, "")
	r.await(r.watch(p, "key", since(w)), kv.Written, 300, time.Second)
}

func TestProgressKeepsAQuietTokenFresh(t *testing.T) {
	r := watchedRingOf(t, 3, small, machine.LevelBase)
	w := r.watch(r.Peers[0], "quiet", kv.WatchOptions{Prefix: true, Progress: true})
	first := since(w)
	fill(t, r.Ring, r.Peers[1], 500, "")
	r.await(w, kv.Progress, 1, time.Minute)
	r.Run(2 * time.Minute)
	r.await(w, kv.Progress, 1, 0)
	// These arcs have only their memory, which the other keys have filled.
	r.await(r.start(r.Peers[2], "quiet", first), kv.Gap, 1, time.Second)
	resumed := r.watch(r.Peers[2], "quiet", since(w))
	expect(t, r.Peers[1], put("quiet", "v"), wire.OK)
	r.await(resumed, kv.Written, 1, time.Second)
}

func TestWatchGetsAHistoryOnceTheRingIsUpgraded(t *testing.T) {
	r := watchedRingOf(t, 3, small, machine.LevelBase)
	guest := r.AddGuest()
	must(t, r.Settle(time.Minute))
	w, listing := r.watch(guest, "key", allKeys), r.start(guest, "key", kv.WatchOptions{Prefix: true, Initial: true})
	r.Run(time.Second)
	if !errors.Is(listing.err, kv.ErrUnavailable) || !strings.Contains(listing.err.Error(), "older release") {
		t.Fatalf("a listing in an old ring ended with %v", listing.err)
	}
	for _, p := range r.Peers[:3] {
		p.Crash()
		p.Level = machine.Latest
		p.Start()
		r.Run(5 * time.Second)
	}
	w.stop()
	fill(t, r.Ring, r.Peers[0], 500, "")
	r.await(r.watch(r.Peers[1], "key", since(w)), kv.Written, 500, time.Second)
}
